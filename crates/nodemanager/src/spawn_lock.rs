//! Until it loads its program a child shares the daemon's open files, and a file that anyone has open for writing
//! cannot be executed. So a fresh copy is not handed to a container while an earlier spawn is in progress.

use std::sync::RwLock;

/// Held for reading during each spawn.
static SPAWNS: RwLock<()> = RwLock::new(());

/// Every child of the daemon's is started within this.
pub(crate) fn with_spawn_lock<T>(spawn: impl FnOnce() -> T) -> T {
    let _in_progress = SPAWNS.read();
    spawn()
}

pub(crate) fn wait_for_spawns() {
    drop(SPAWNS.write());
}
