//! What processes and the host use, from `/proc`. All of it blocks.

use std::fs::{self, File};
use std::io::Read;

use nix::unistd::Pid;

use crate::cgroups::field;

/// The unit of processor time in `/proc`, on every architecture.
pub(super) const TICKS_PER_SECOND: f64 = 100.0;
const COMMAND_BYTES: u64 = 16 << 10;

/// Memory is in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct ProcessUse {
    pub id: Pid,
    /// Resident, and not backed by a file. Pages that a fork shares count in full for each process.
    pub memory: u64,
    pub virtual_memory: u64,
    /// With those of the children that it has waited for.
    pub ticks: u64,
}

impl ProcessUse {
    pub fn read(id: Pid) -> Option<Self> {
        let (status, stat) = (read(id, "status"), read(id, "stat"));
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
        Some(Self {
            id,
            memory: bytes(&status, "RssAnon:")? + bytes(&status, "RssShmem:")?,
            virtual_memory: bytes(&status, "VmSize:")?,
            ticks: times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum(),
        })
    }

    /// Counts only its share of each shared page. This is slow, so it is kept for when a kill is in question.
    pub fn exactly(self) -> Option<Self> {
        let rollup = read(self.id, "smaps_rollup");
        let share = bytes(&rollup, "Pss_Anon:").zip(bytes(&rollup, "Pss_Shmem:")).map(|(own, shared)| own + shared);
        // Older kernels do not split the share up, and it then holds mapped files too.
        let share = share.or_else(|| bytes(&rollup, "Pss:")).unwrap_or(u64::MAX);
        Self::read(self.id).map(|now| Self { memory: now.memory.min(share), ..now })
    }

    pub fn command(&self) -> String {
        let mut line = Vec::new();
        let _ = File::open(format!("/proc/{}/cmdline", self.id))
            .and_then(|file| file.take(COMMAND_BYTES).read_to_end(&mut line));
        String::from_utf8_lossy(&line).replace(char::is_control, " ").trim_end().to_owned()
    }

    /// Makes it the kernel's first choice of a process to kill, or an ordinary one again.
    pub fn set_oom_preferred(&self, is_oom_preferred: bool) {
        let _ = fs::write(format!("/proc/{}/oom_score_adj", self.id), if is_oom_preferred { "1000" } else { "0" });
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct HostMemory {
    pub total: u64,
    pub available: u64,
    pub swapped: u64,
}

impl HostMemory {
    pub fn read() -> Option<Self> {
        let info = fs::read_to_string("/proc/meminfo").ok()?;
        let swapped = bytes(&info, "SwapTotal:")?.saturating_sub(bytes(&info, "SwapFree:")?);
        Some(Self { total: bytes(&info, "MemTotal:")?, available: bytes(&info, "MemAvailable:")?, swapped })
    }
}

/// The time that all the host's processors have worked.
pub(super) fn host_ticks() -> u64 {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    let times = stat.split_whitespace().skip(1).take(7).enumerate();
    let (idle, waiting) = (3, 4);
    times.filter(|(kind, _)| ![idle, waiting].contains(kind)).filter_map(|(_, ticks)| ticks.parse::<u64>().ok()).sum()
}

fn read(id: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{file}")).unwrap_or_default()).into_owned()
}

fn bytes(text: &str, name: &str) -> Option<u64> {
    field(text, name).map(|kilobytes| kilobytes << 10)
}
