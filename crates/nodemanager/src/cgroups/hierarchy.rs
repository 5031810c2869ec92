//! Finds where a node may make cgroups, makes the node's own there, and removes it again.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_config::LimitSettings;

use super::group::{Cgroup, CgroupError, Version};

/// Version 2 lets a cgroup have either processes or controlled children, so the daemon moves down into this one.
const DAEMON_LEAF: &str = "heddle-daemon";
const YARN_HIERARCHY: &str = "hadoop-yarn";
/// A JVM looks for its limits below it, and no other user can take its lock.
const NODE_MODE: u32 = 0o711;

/// What `/proc/self` says of cgroups.
pub(crate) struct CgroupHost {
    pub mounts: String,
    pub memberships: String,
    pub process: u32,
    /// Whether systemd started it, and may have to start the next while its containers run.
    pub is_restartable_unit: bool,
}

/// The cgroup that holds all of a node's containers. The daemon and its fork server share a lock on it while they use
/// it.
pub(crate) struct NodeCgroup {
    pub group: Cgroup,
    pub lock: File,
}

struct Mount {
    version: Version,
    /// The cgroup that appears at `point`.
    root: PathBuf,
    point: PathBuf,
}

impl CgroupHost {
    pub fn this_process(has_recovery: bool) -> Self {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Self {
            mounts: read("/proc/self/mountinfo"),
            memberships: read("/proc/self/cgroup"),
            process: std::process::id(),
            is_restartable_unit: has_recovery && std::env::var_os("INVOCATION_ID").is_some(),
        }
    }

    /// `earlier` is what has been claimed for another controller.
    pub fn claim(
        &self,
        settings: &LimitSettings,
        controller: &'static str,
        name: &str,
        earlier: Option<&Cgroup>,
    ) -> Result<NodeCgroup, CgroupError> {
        let mount = self.mount_for(settings, controller).ok_or(CgroupError::NotMounted(controller))?;
        let (own, is_unified) = (self.own_cgroup(&mount, controller), mount.version == Version::Two);
        let claim_in = |path: &Path| {
            own.iter().filter(|_| is_unified).try_for_each(|own| check_can_move(own, path))?;
            self.claim_in(&Cgroup { version: mount.version, path: path.to_owned() }, controller, name)
        };
        let create_and_claim_in = |hierarchy: &str| {
            let path = mount.point.join(hierarchy.trim_matches('/'));
            fs::create_dir_all(&path).map_err(CgroupError::at(&path))?;
            claim_in(&path)
        };
        // In version 2 a process is in one cgroup, so joining a second would free it from the first.
        let earlier = earlier.filter(|earlier| is_unified && earlier.version == Version::Two);
        if let Some(parent) = earlier.and_then(|earlier| earlier.path.parent()) {
            return claim_in(parent);
        }
        if let Some(hierarchy) = &settings.hierarchy {
            return create_and_claim_in(hierarchy);
        }
        let is_bare_unit = |own: &&PathBuf| self.is_alone_in(&Cgroup { version: Version::Two, path: own.into() });
        if let Some(unit) = own.as_ref().filter(|_| is_unified && self.is_restartable_unit).filter(is_bare_unit) {
            return create_and_claim_in(YARN_HIERARCHY).map_err(|_| CgroupError::BareUnit(unit.clone()));
        }
        let in_own = own.as_deref().ok_or(CgroupError::NotMounted(controller)).and_then(claim_in);
        in_own.or_else(|error| claim_in(&mount.point.join(YARN_HIERARCHY)).map_err(|_| error))
    }

    /// What earlier daemons have claimed under this name. Nothing is made.
    pub fn find(&self, settings: &LimitSettings, controller: &str, name: &str) -> Vec<Cgroup> {
        let Some(mount) = self.mount_for(settings, controller) else { return Vec::new() };
        let hierarchy = mount.point.join(settings.hierarchy.as_deref().unwrap_or(YARN_HIERARCHY).trim_matches('/'));
        let paths = self.own_cgroup(&mount, controller).into_iter().chain([hierarchy]).map(|place| place.join(name));
        paths.filter(|path| path.is_dir()).map(|path| Cgroup { version: mount.version, path }).collect()
    }

    fn mount_for(&self, settings: &LimitSettings, controller: &str) -> Option<Mount> {
        settings.mount_paths.iter().find_map(|path| Mount::at(path, controller)).or_else(|| self.mount_of(controller))
    }

    fn is_alone_in(&self, group: &Cgroup) -> bool {
        matches!(group.members()[..], [only] if only.as_raw().cast_unsigned() == self.process)
    }

    fn mount_of(&self, controller: &str) -> Option<Mount> {
        self.mounts.lines().find_map(|line| {
            let (place, kind) = line.split_once(" - ")?;
            let (mut place, kind) = (place.split(' ').skip(3).map(PathBuf::from), Vec::from_iter(kind.split(' ')));
            let (root, point) = (place.next()?, place.next()?);
            match kind[..] {
                ["cgroup", _, options] if names(options, controller) => {
                    Some(Mount { version: Version::One, root, point })
                }
                ["cgroup2", ..] if offers(&point, controller) => Some(Mount { version: Version::Two, root, point }),
                _ => None,
            }
        })
    }

    fn own_cgroup(&self, mount: &Mount, controller: &str) -> Option<PathBuf> {
        let wanted = if mount.version == Version::One { controller } else { "" };
        let mut lines = self.memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let own = Path::new(lines.find(|(controllers, _)| names(controllers, wanted))?.1);
        let own = own.parent().filter(|_| own.ends_with(DAEMON_LEAF)).unwrap_or(own);
        Some(mount.point.join(own.strip_prefix(&mount.root).ok()?))
    }

    fn claim_in(&self, parent: &Cgroup, controller: &'static str, name: &str) -> Result<NodeCgroup, CgroupError> {
        if parent.version == Version::Two {
            if !offers(&parent.path, controller) {
                return Err(CgroupError::NotDelegated { controller, path: parent.path.clone() });
            }
            self.move_daemon_to_leaf(parent)?;
            parent.enable(controller)?;
        }
        let group = parent.child(name);
        let node = NodeCgroup { lock: create_locked(&group.path).map_err(CgroupError::at(&group.path))?, group };
        node.group.enable(controller).inspect_err(|_| drop(fs::remove_dir(&node.group.path)))?;
        Ok(node)
    }

    /// The daemon moves only itself. The root, which has no type, is exempt from the rule.
    fn move_daemon_to_leaf(&self, parent: &Cgroup) -> Result<(), CgroupError> {
        if parent.members().is_empty() || !parent.path.join("cgroup.type").exists() {
            return Ok(());
        }
        if !self.is_alone_in(parent) {
            return Err(CgroupError::Shared(parent.path.clone()));
        }
        let leaf = parent.child(DAEMON_LEAF);
        fs::create_dir_all(&leaf.path).map_err(CgroupError::at(&leaf.path))?;
        leaf.write("cgroup.procs", self.process)
    }
}

impl Mount {
    /// A configured path is either version 2's root, or holds a directory for each of version 1's hierarchies.
    fn at(path: &Path, controller: &str) -> Option<Self> {
        if offers(path, controller) {
            return Some(Self { version: Version::Two, root: "/".into(), point: path.to_owned() });
        }
        let mut children = fs::read_dir(path).ok()?.flatten();
        let child = children.find(|child| names(&child.file_name().to_string_lossy(), controller))?;
        Some(Self { version: Version::One, root: "/".into(), point: child.path() })
    }
}

impl NodeCgroup {
    /// Lets the fork server remove it.
    pub fn release(&self) {
        let _ = self.lock.unlock();
    }
}

/// Version 2 moves a process only for one who may write the `cgroup.procs` of a cgroup that holds both places.
fn check_can_move(from: &Path, to: &Path) -> Result<(), CgroupError> {
    let common = from.ancestors().find(|above| to.starts_with(above)).unwrap_or(from).join("cgroup.procs");
    match File::options().write(true).open(&common) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(CgroupError::at(&common)(cause)),
        _ => Ok(()),
    }
}

fn names(list: &str, controller: &str) -> bool {
    list.trim().split([',', ' ']).any(|name| name == controller)
}

fn offers(cgroup: &Path, controller: &str) -> bool {
    fs::read_to_string(cgroup.join("cgroup.controllers")).is_ok_and(|list| names(&list, controller))
}

/// An earlier daemon's fork server may be removing it at this moment.
fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        match DirBuilder::new().mode(NODE_MODE).create(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let directory = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        directory.lock_shared()?;
        if is_still_at(&directory, path) {
            return Ok(directory);
        }
    }
}

/// While its lock was awaited, a directory may have been removed, and another made in its place.
fn is_still_at(directory: &File, path: &Path) -> bool {
    directory.metadata().is_ok_and(|locked| path.metadata().is_ok_and(|found| found.ino() == locked.ino()))
}

/// Removes a node's cgroup with its empty children, unless a daemon or another fork server has it locked.
pub(crate) fn remove_if_unused(path: &Path) {
    let Ok(directory) = File::open(path) else { return };
    // A daemon that is dying closes its files one by one.
    let pauses = (0..10).map(|doublings| Duration::from_millis(1 << doublings));
    for pause in pauses {
        let is_locked = directory.try_lock().is_ok();
        if !is_still_at(&directory, path) {
            return;
        }
        if is_locked {
            fs::read_dir(path).into_iter().flatten().flatten().for_each(|child| drop(fs::remove_dir(child.path())));
            let _ = fs::remove_dir(path);
            return;
        }
        std::thread::sleep(pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVICE: &str = "system.slice/heddle.service";

    /// A directory tree that looks like version 2, with a service to which memory is delegated.
    fn unified(members: &str, own: &str) -> (tempfile::TempDir, CgroupHost) {
        let root = tempfile::tempdir().unwrap();
        let service = root.path().join(SERVICE);
        fs::create_dir_all(&service).unwrap();
        fs::write(root.path().join("cgroup.controllers"), "cpuset cpu io memory\n").unwrap();
        for (file, text) in [("controllers", "memory pids\n"), ("type", "domain\n"), ("procs", members)] {
            fs::write(service.join(format!("cgroup.{file}")), text).unwrap();
        }
        let mounts = format!("30 24 0:26 / {} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n", root.path().display());
        (root, CgroupHost { mounts, memberships: format!("0::/{own}\n"), process: 41, is_restartable_unit: false })
    }

    fn claim(host: &CgroupHost, controller: &'static str) -> Result<NodeCgroup, CgroupError> {
        host.claim(&LimitSettings::default(), controller, "node", None)
    }

    /// As stock leaves it.
    fn yarn_hierarchy(root: &Path) -> PathBuf {
        let hierarchy = root.join(YARN_HIERARCHY);
        fs::create_dir(&hierarchy).unwrap();
        fs::write(hierarchy.join("cgroup.controllers"), "cpu memory").unwrap();
        hierarchy
    }

    #[test]
    fn in_a_delegated_cgroup_the_daemon_moves_to_a_leaf_and_hands_the_controller_down() {
        let (root, host) = unified("41\n", SERVICE);
        let (node, service) = (claim(&host, "memory").unwrap(), root.path().join(SERVICE));
        let read = |file: &str| fs::read_to_string(service.join(file)).unwrap();
        assert_eq!((node.group.version, &node.group.path), (Version::Two, &service.join("node")));
        assert_eq!(read("heddle-daemon/cgroup.procs"), "41");
        assert_eq!([read("cgroup.subtree_control"), read("node/cgroup.subtree_control")], ["+memory"; 2]);
        assert!(matches!(claim(&host, "cpu"), Err(CgroupError::NotDelegated { .. })));
    }

    #[test]
    fn a_daemon_that_starts_in_the_leaf_finds_the_same_place() {
        let (root, host) = unified("", &format!("{SERVICE}/{DAEMON_LEAF}"));
        assert_eq!(claim(&host, "memory").unwrap().group.path, root.path().join(SERVICE).join("node"));
    }

    #[test]
    fn a_unit_without_a_subgroup_is_kept_free_for_the_next_daemon() {
        let (root, host) = unified("41\n", SERVICE);
        let (host, hierarchy) = (CgroupHost { is_restartable_unit: true, ..host }, yarn_hierarchy(root.path()));
        assert_eq!(claim(&host, "memory").unwrap().group.path, hierarchy.join("node"));
        fs::remove_dir_all(hierarchy).unwrap();
        assert!(matches!(claim(&host, "memory"), Err(CgroupError::BareUnit(_))));
        assert_eq!(fs::read_dir(root.path().join(SERVICE)).unwrap().count(), 3);
    }

    #[test]
    fn version_2_has_both_controllers_in_one_place_or_goes_without_the_second() {
        let (root, host) = unified("41\n", SERVICE);
        yarn_hierarchy(root.path());
        let memory = claim(&host, "memory").unwrap();
        let cpu = host.claim(&LimitSettings::default(), "cpu", "node", Some(&memory.group));
        assert!(matches!(cpu, Err(CgroupError::NotDelegated { .. })));
    }

    #[test]
    fn a_place_that_no_process_could_be_moved_to_is_not_taken() {
        let (root, host) = unified("40\n41\n", SERVICE);
        let hierarchy = yarn_hierarchy(root.path());
        assert_eq!(claim(&host, "memory").unwrap().group.path, hierarchy.join("node"));
        // Not even root can open a directory for writing.
        fs::create_dir(root.path().join("cgroup.procs")).unwrap();
        assert!(matches!(claim(&host, "memory"), Err(CgroupError::Shared(_))));
    }

    #[test]
    fn a_cgroup_that_holds_other_processes_is_left_alone() {
        let (root, host) = unified("40\n41\n", SERVICE);
        assert!(matches!(claim(&host, "memory"), Err(CgroupError::Shared(_))));
        assert_eq!(fs::read_dir(root.path().join(SERVICE)).unwrap().count(), 3);
    }

    #[test]
    fn version_1_is_found_through_a_mount_of_part_of_it_and_is_removed_only_when_released() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("yarn")).unwrap();
        let mounts = format!(
            "1 0 0:1 / /nowhere rw - cgroup cgroup rw,cpuset\n2 0 0:2 /box {} rw - cgroup cgroup rw,cpu,cpuacct\n",
            root.path().display()
        );
        let host = CgroupHost {
            mounts,
            memberships: "3:cpuset:/\n2:cpu,cpuacct:/box/yarn\n0::/\n".into(),
            process: 41,
            is_restartable_unit: false,
        };
        assert!(matches!(claim(&host, "memory"), Err(CgroupError::NotMounted("memory"))));
        let node = claim(&host, "cpu").unwrap();
        assert_eq!((node.group.version, &node.group.path), (Version::One, &root.path().join("yarn/node")));

        fs::create_dir(node.group.path.join("container")).unwrap();
        remove_if_unused(&node.group.path);
        assert!(node.group.path.join("container").exists());
        node.release();
        remove_if_unused(&node.group.path);
        assert!(!node.group.path.exists());
    }
}
