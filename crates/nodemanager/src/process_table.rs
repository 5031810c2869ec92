//! Finds processes in `/proc`, and signals them.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgrp};

#[derive(Debug, PartialEq)]
struct Entry {
    id: Pid,
    parent: Pid,
    group: Pid,
    session: Pid,
}

impl Entry {
    fn parse(id: Pid, stat: &[u8]) -> Option<Self> {
        // A process chooses its own name, which may hold spaces and brackets.
        let stat = String::from_utf8_lossy(stat);
        let mut ids = stat.rsplit_once(')')?.1.split_whitespace().skip(1).map(|id| id.parse().ok().map(Pid::from_raw));
        Some(Self { id, parent: ids.next()??, group: ids.next()??, session: ids.next()?? })
    }
}

fn all() -> impl Iterator<Item = Entry> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|directory| {
        let id = Pid::from_raw(directory.file_name().to_str()?.parse().ok()?);
        Entry::parse(id, &fs::read(directory.path().join("stat")).ok()?)
    })
}

/// Every process on the host, at one moment.
pub(crate) struct ProcessTable(HashMap<Pid, Vec<Entry>>);

impl ProcessTable {
    /// Blocks.
    pub fn take() -> Self {
        let mut children: HashMap<Pid, Vec<Entry>> = HashMap::new();
        all().for_each(|entry| children.entry(entry.parent).or_default().push(entry));
        Self(children)
    }

    /// Takes all the processes below `ancestor` out of the table.
    pub fn descendants(&mut self, ancestor: Pid) -> Vec<Pid> {
        self.subtrees(|entry| entry.parent == ancestor).iter().map(|entry| entry.id).collect()
    }

    /// Each ancestor and all below it, once.
    fn subtrees(&mut self, is_ancestor: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let siblings = self.0.values_mut();
        let mut found: Vec<_> = siblings.flat_map(|all| all.extract_if(.., |entry| is_ancestor(entry))).collect();
        let mut visited = 0;
        while let Some(parent) = found.get(visited) {
            found.extend(self.0.remove(&parent.id).unwrap_or_default());
            visited += 1;
        }
        found
    }
}

/// Signals every process below this one.
pub(crate) fn signal_descendants(signal: Signal) {
    signal_subtrees(signal, |entry| entry.parent == Pid::this());
}

/// Kills what a supervisor that was itself killed has left: the members of its session, and their descendants.
pub(crate) fn kill_session(session: Pid) {
    signal_subtrees(Signal::SIGKILL, |entry| entry.session == session);
}

/// Kills some of this process's children, with their descendants, and says whether there were any.
pub(crate) fn kill_children(is_chosen: impl Fn(Pid) -> bool) -> bool {
    signal_subtrees(Signal::SIGKILL, |entry| entry.parent == Pid::this() && is_chosen(entry.id))
}

/// It goes by groups where it can, as no fork slips past that.
fn signal_subtrees(signal: Signal, is_ancestor: impl Fn(&Entry) -> bool) -> bool {
    let (members, own_group) = (ProcessTable::take().subtrees(is_ancestor), getpgrp());
    let mut signalled_groups = BTreeSet::new();
    for member in &members {
        // Group 0 is one outside this namespace. An error means that the process is gone, or is another user's.
        if member.group == own_group || member.group.as_raw() <= 1 {
            let _ = kill(member.id, signal);
        } else if signalled_groups.insert(member.group) {
            let _ = killpg(member.group, signal);
        }
    }
    !members.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let [id, parent, group, session] = [9, 8, 7, 6].map(Pid::from_raw);
        assert_eq!(Entry::parse(id, b"9 (\xff) S 1 1 1) S 8 7 6 0 -1"), Some(Entry { id, parent, group, session }));
    }
}
