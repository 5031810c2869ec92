//! The memory and processors that this process can really use.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The host's memory, or the least limit on this process's cgroup and those above it.
pub(super) fn memory_mb() -> i64 {
    let host = nix::sys::sysinfo::sysinfo().map_or(0, |info| info.ram_total());
    (memory_limit(Path::new("/")).map_or(host, |limit| limit.min(host)) >> 20) as i64
}

/// Within this process's affinity and its cgroup's quota.
pub(super) fn processors(counts_threads: bool) -> usize {
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    if counts_threads { usable } else { cores(Path::new("/")).map_or(usable, |cores| cores.min(usable)) }
}

fn memory_limit(root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    fs::read_to_string(root.join("proc/self/cgroup")).ok()?.lines().filter_map(limit_of).min()
}

fn cores(root: &Path) -> Option<usize> {
    let processors = fs::read_dir(root.join("sys/devices/system/cpu")).ok()?.flatten();
    let siblings = processors.filter_map(|cpu| fs::read(cpu.path().join("topology/thread_siblings_list")).ok());
    Some(siblings.collect::<BTreeSet<_>>().len()).filter(|count| *count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_least_limit_above_the_process_counts_in_either_cgroup_version() {
        let second = tree(&[
            ("proc/self/cgroup", "0::/pods/one\n"),
            ("sys/fs/cgroup/pods/one/memory.max", "max\n"),
            ("sys/fs/cgroup/pods/memory.max", "4096\n"),
        ]);
        assert_eq!(memory_limit(second.path()), Some(4096));
        // A container sees its own group as the root, under whatever name the host has for it.
        let first = tree(&[
            ("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "2048\n"),
        ]);
        assert_eq!(memory_limit(first.path()), Some(2048));
    }

    #[test]
    fn threads_of_one_core_count_once() {
        let root = tree(&[
            ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,2\n"),
            ("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "1\n"),
            ("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2\n"),
        ]);
        assert_eq!(cores(root.path()), Some(2));
    }
}
