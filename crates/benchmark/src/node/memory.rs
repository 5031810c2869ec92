//! The memory that a daemon and its helper processes take.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::Context;
use heddle_testkit::descendants;
use nix::unistd::{SysconfVar, sysconf};

use crate::trial::status_mb;

/// The bits of an entry in `/proc/PID/pagemap` for a page that is resident, and a file's.
const RESIDENT_FILE_PAGE: u64 = 1 << 63 | 1 << 61;

#[derive(Clone, Copy, serde::Serialize)]
pub struct Memory {
    /// Each resident page counts once and in full, whoever else has it. For one process, that is its RSS.
    pub resident_mb: f64,
    /// The processes' RSS added up, which counts a shared page for each of them.
    pub summed_mb: f64,
    /// Without the pages of programs and libraries, which the kernel shares and can drop.
    pub anonymous_mb: f64,
}

#[derive(PartialEq, Eq, Hash)]
struct FilePage {
    device: String,
    inode: u64,
    number: u64,
}

impl Memory {
    pub fn of(daemon: u32) -> anyhow::Result<Self> {
        let pids = [vec![daemon], descendants(daemon)].concat();
        let total = |field| pids.iter().map(|pid| status_mb(*pid, field)).sum::<anyhow::Result<f64>>();
        let page_bytes: u64 = sysconf(SysconfVar::PAGE_SIZE)?.context("no page size")?.try_into()?;
        let mut pages = HashSet::new();
        pids.iter().try_for_each(|pid| file_pages(*pid, page_bytes).map(|own| pages.extend(own)))?;
        let (anonymous_mb, file_mb) =
            (total("RssAnon:")?, (pages.len() as u64 * page_bytes) as f64 / f64::from(1 << 20));
        Ok(Self { resident_mb: anonymous_mb + file_mb, summed_mb: total("VmRSS:")?, anonymous_mb })
    }
}

fn file_pages(pid: u32, page_bytes: u64) -> anyhow::Result<Vec<FilePage>> {
    let (page_map, mut pages) = (File::open(format!("/proc/{pid}/pagemap"))?, Vec::new());
    let page_at = |hex| u64::from_str_radix(hex, 16).map(|bytes| bytes / page_bytes);
    let mappings = fs::read_to_string(format!("/proc/{pid}/maps"))?;
    for mapping in mappings.lines() {
        let fields: Vec<_> = mapping.split(['-', ' ']).take(2).chain(mapping.split(' ').skip(2)).collect();
        let [start, end, offset, device, inode] = *fields.first_chunk().context("malformed /proc/PID/maps")?;
        let (start, end, offset, inode) = (page_at(start)?, page_at(end)?, page_at(offset)?, inode.parse()?);
        if inode == 0 {
            continue;
        }
        let mut entries = vec![0; usize::try_from(end - start)? * 8];
        page_map.read_exact_at(&mut entries, start * 8)?;
        let entries = entries.as_chunks().0.iter().map(|entry| u64::from_ne_bytes(*entry));
        let resident = (offset..).zip(entries).filter(|(_, entry)| entry & RESIDENT_FILE_PAGE == RESIDENT_FILE_PAGE);
        pages.extend(resident.map(|(number, _)| FilePage { device: device.into(), inode, number }));
    }
    Ok(pages)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use heddle_testkit::{Daemon, wait_for};

    use super::*;

    #[test]
    fn one_process_has_its_rss_and_two_count_their_program_once() {
        let dir = tempfile::tempdir().unwrap();
        let measure = |script: &str| {
            let log = dir.path().join(script.len().to_string());
            let mut shell = Daemon::start(Command::new("bash").args(["-c", script]), &log);
            shell.wait_for_log("ready");
            let both = || (Memory::of(shell.pid()).unwrap(), Memory::of(shell.pid()).unwrap());
            wait_for("it to settle", || Some(both()).filter(|(one, next)| one.summed_mb == next.summed_mb)).0
        };
        let one = measure("echo ready; kill -STOP $$; :");
        assert!((one.resident_mb / one.summed_mb - 1.0).abs() < 0.2, "{} of {}", one.resident_mb, one.summed_mb);
        let two = measure("bash -c 'echo ready; kill -STOP $$; :'; :");
        assert!(two.anonymous_mb < two.resident_mb && two.resident_mb < 0.75 * two.summed_mb);
    }
}
