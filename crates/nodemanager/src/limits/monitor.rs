//! The thread that watches what containers use. It looks the more often, the less room there is.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use heddle_config::MemoryPolicy;
use heddle_wire::proto::ResourceUtilization;
use nix::sys::signal::{Signal, kill};

use super::usage::{HostMemory, ProcessUse, TICKS_PER_SECOND, host_ticks};
use super::verdict::{Evidence, Offence, offenders};
use super::{Limits, Member, Utilisation, bytes_of, lock};
use crate::process_table::Census;

/// How fast containers are expected to take memory, at most.
const BYTES_PER_SECOND: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// A pause is at least this many times as long as the look before it.
const THRIFT: u32 = 20;
/// The kernel's limit is this far above the node's total, which gives the monitor time to choose who goes.
const LEAST_MARGIN: u64 = 512 << 20;
const BACKSTOP_STEP: u64 = 32 << 20;
/// What containers that are over their size must leave of the host's memory.
const LEAST_RESERVE: u64 = 128 << 20;

/// One container at one moment. Memory is in bytes.
struct Sample {
    member: Arc<Member>,
    size: u64,
    used: u64,
    /// Whether `used` counts shared pages once.
    is_exact: bool,
    /// Empty unless there was a reason to look.
    processes: Vec<ProcessUse>,
}

pub(super) struct Monitor {
    backstop: u64,
    /// When utilisation was last worked out, and the host's processor time then.
    measured: (Instant, u64),
}

impl Monitor {
    /// Sets the kernel's limit before any new container starts.
    pub fn new(limits: &Limits) -> Self {
        let mut monitor = Self { backstop: 0, measured: (Instant::now(), host_ticks()) };
        monitor.set_backstop(limits, limits.total_memory(), &[]);
        monitor
    }

    pub fn run(mut self, limits: &Weak<Limits>) {
        while let Some(limits) = limits.upgrade() {
            let began = Instant::now();
            let room = self.look(&limits);
            let (interval, least) = (limits.settings.interval, SHORTEST_PAUSE.max(began.elapsed() * THRIFT));
            drop(limits);
            thread::sleep(least.min(interval));
            let pause = Duration::from_secs_f64(room as f64 / BYTES_PER_SECOND).min(interval);
            thread::park_timeout(pause.saturating_sub(least));
        }
    }

    /// Returns how many more bytes could be taken before it has to look again.
    fn look(&mut self, limits: &Limits) -> u64 {
        let members: Vec<_> = lock(&limits.members).values().cloned().collect();
        let total = limits.total_memory();
        let is_due = self.measured.0.elapsed() >= limits.settings.interval;
        let mut census = None;
        let samples = members.into_iter().filter_map(|member| Sample::take(limits, member, is_due, &mut census));
        let mut samples: Vec<_> = samples.collect();
        let host = HostMemory::read();
        if is_due {
            *lock(&limits.utilisation) = Some(self.measure(limits, &samples, host));
        }
        samples.iter().for_each(|sample| sample.check_address_space(limits));
        let room = match limits.settings.memory {
            MemoryPolicy::Unlimited => u64::MAX,
            MemoryPolicy::Elastic => make_room(&mut samples, total, host),
            MemoryPolicy::Strict | MemoryPolicy::Kernel => hold_to_sizes(&mut samples),
        };
        self.set_backstop(limits, total, &samples);
        room
    }

    fn set_backstop(&mut self, limits: &Limits, total: u64, samples: &[Sample]) {
        let Some(node) = &limits.memory else { return };
        // What ended containers have left in a tmpfs stays charged here, and must not cost the others their room.
        let running = samples.iter().map(|sample| sample.used).sum();
        let left = node.group.memory_used().map_or(0, |used| used.shared.min(used.total.saturating_sub(running)));
        let backstop = total.saturating_add(LEAST_MARGIN.max(total / 10) + left - left % BACKSTOP_STEP);
        if backstop != self.backstop {
            // A limit below the present use is refused, so this is tried again.
            self.backstop = node.group.limit_memory(Some(backstop)).map_or(self.backstop, |()| backstop);
        }
    }

    fn measure(&mut self, limits: &Limits, samples: &[Sample], host: Option<HostMemory>) -> Utilisation {
        let (since, earlier_ticks) = std::mem::replace(&mut self.measured, (Instant::now(), host_ticks()));
        let vcores_per_tick =
            limits.capacity().vcores() as f64 / limits.processors / TICKS_PER_SECOND / since.elapsed().as_secs_f64();
        let usage = |memory: u64, virtual_memory: u64, ticks: u64| ResourceUtilization {
            pmem: Some((memory >> 20).try_into().unwrap_or(i32::MAX)),
            vmem: Some((virtual_memory >> 20).try_into().unwrap_or(i32::MAX)),
            cpu: Some((ticks as f64 * vcores_per_tick) as f32),
        };
        let sum = |of: fn(&Sample) -> u64| samples.iter().map(of).sum();
        let in_use = host.map_or(0, |host| host.total.saturating_sub(host.available));
        let swapped = host.map_or(0, |host| host.swapped);
        Utilisation {
            containers: usage(sum(|sample| sample.used), sum(Sample::virtual_memory), sum(Sample::take_new_ticks)),
            node: usage(in_use, in_use + swapped, self.measured.1.saturating_sub(earlier_ticks)),
        }
    }
}

fn hold_to_sizes(samples: &mut [Sample]) -> u64 {
    for sample in samples.iter_mut().filter(|sample| sample.used > sample.size) {
        sample.make_exact();
        if sample.used > sample.size {
            sample.condemn(Offence::OverSize);
        }
    }
    samples.iter().map(|sample| sample.size.saturating_sub(sample.used)).min().unwrap_or(u64::MAX)
}

fn make_room(samples: &mut [Sample], total: u64, host: Option<HostMemory>) -> u64 {
    // What is ending is about to be free.
    let (ending, mut staying): (Vec<_>, Vec<_>) =
        samples.iter_mut().partition(|sample| sample.member.stop.get().is_some());
    let freed: u64 = ending.iter().map(|sample| sample.used).sum();
    let host_room = host
        .map_or(i128::MAX, |host| i128::from(host.available + freed) - i128::from(LEAST_RESERVE.max(host.total / 50)));
    let node_room =
        |all: &[&mut Sample]| all.iter().fold(i128::from(total), |room, sample| room - i128::from(sample.used));
    if node_room(&staying).min(host_room) < 0 && staying.iter().any(|sample| sample.used > sample.size) {
        staying.iter_mut().for_each(|sample| sample.make_exact());
    }
    let room = node_room(&staying).min(host_room);
    let offence = if room == host_room { Offence::HostFull } else { Offence::NodeFull { total } };
    let uses: Vec<_> = staying.iter().map(|sample| (sample.used, sample.size)).collect();
    for offender in offenders(&uses, (-room).try_into().unwrap_or_default()) {
        staying[offender].condemn(offence);
    }
    room.try_into().unwrap_or_default()
}

impl Sample {
    /// Also brings the container's cgroups up to its size. `None` if it has no processes at present.
    fn take(limits: &Limits, member: Arc<Member>, is_due: bool, census: &mut Option<Census>) -> Option<Self> {
        let ancestor = member.state().process.clone()?.ancestor()?;
        limits.follow_size(&member);
        let size = bytes_of(&member.state().size);
        let group = limits.memory_cgroup(member.id);
        let counted = group.as_ref().and_then(|group| group.memory_used()).map(|used| used.total);
        let is_held = limits.settings.memory == MemoryPolicy::Kernel;
        let was_exposed = member.state().is_exposed;
        let is_suspect = is_held || was_exposed || counted.is_none_or(|used| used > size);
        let ids = match &group {
            _ if !is_due && !is_suspect => Vec::new(),
            Some(group) if counted.is_some() => group.members(),
            _ => census.get_or_insert_with(Census::take).descendants(ancestor),
        };
        let processes: Vec<_> = ids.into_iter().filter_map(ProcessUse::read).collect();
        let used = counted.unwrap_or_else(|| processes.iter().map(|process| process.memory).sum());
        let sample = Self { member, size, used, is_exact: counted.is_some(), processes };
        if is_held && group.is_some_and(|group| group.has_lost_a_process_for_memory()) {
            // The largest process is gone by now, so what was seen before says more.
            let outcome = sample.member.state().evidence.outcome(Offence::KernelAtSize, size);
            sample.member.stop.set(outcome);
        } else if limits.settings.memory != MemoryPolicy::Unlimited {
            sample.prepare_for_the_kernel(was_exposed);
        }
        Some(sample)
    }

    /// If the kernel acts before the next look, it should take an offender, and the user should learn what ran.
    fn prepare_for_the_kernel(&self, was_exposed: bool) {
        let is_over = self.used > self.size;
        if is_over || was_exposed {
            self.processes.iter().for_each(|process| process.expose(is_over));
        }
        let is_peak = !self.processes.is_empty() && self.used >= self.member.state().evidence.used;
        let evidence = is_peak.then(|| Evidence::gather(self.used, &self.processes));
        let mut state = self.member.state();
        state.is_exposed = is_over;
        if let Some(evidence) = evidence {
            state.evidence = evidence;
        }
    }

    fn make_exact(&mut self) {
        if !std::mem::replace(&mut self.is_exact, true) {
            self.processes = self.processes.iter().filter_map(|process| process.exactly()).collect();
            self.used = self.processes.iter().map(|process| process.memory).sum();
        }
    }

    fn check_address_space(&self, limits: &Limits) {
        let Some(ratio) = limits.settings.virtual_ratio.filter(|_| !self.processes.is_empty()) else { return };
        let (used, limit) = (self.virtual_memory(), (self.size as f64 * ratio) as u64);
        // Between a fork and its exec the address space counts twice.
        let was_over = std::mem::replace(&mut self.member.state().is_over_virtual, used > limit);
        if was_over && used > limit {
            self.condemn(Offence::Virtual { used, limit });
        }
    }

    /// Where memory has run out, a grace period would leave the choice to the kernel.
    fn condemn(&self, offence: Offence) {
        self.member.stop.set(Evidence::gather(self.used, &self.processes).outcome(offence, self.size));
        if matches!(offence, Offence::NodeFull { .. } | Offence::HostFull) {
            self.processes.iter().for_each(|process| _ = kill(process.id, Signal::SIGKILL));
        }
    }

    fn virtual_memory(&self) -> u64 {
        self.processes.iter().map(|process| process.virtual_memory).sum()
    }

    fn take_new_ticks(&self) -> u64 {
        let ticks = self.processes.iter().map(|process| process.ticks).sum();
        self.member.state().ticks.replace(ticks).map_or(0, |earlier| ticks.saturating_sub(earlier))
    }
}
