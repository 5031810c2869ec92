//! YARN's exit statuses that are not a process's own.

pub const NOT_LAUNCHED: i32 = -1;
pub const ABORTED: i32 = -100;
pub const DISKS_FAILED: i32 = -101;
pub const PREEMPTED: i32 = -102;
pub const EXCEEDED_VIRTUAL_MEMORY: i32 = -103;
pub const EXCEEDED_PHYSICAL_MEMORY: i32 = -104;
pub const KILLED_BY_MASTER: i32 = -105;
pub const KILLED_BY_RESOURCE_MANAGER: i32 = -106;
pub const KILLED_AFTER_APPLICATION: i32 = -107;
/// Also what YARN reports when localisation fails.
pub const UNSET: i32 = -1000;

/// Whether a master's end with this status counts against the limit on attempts.
pub fn is_masters_fault(status: i32) -> bool {
    !matches!(status, ABORTED | DISKS_FAILED | PREEMPTED | KILLED_BY_RESOURCE_MANAGER)
}

/// Whether a container went wrong, as opposed to finishing or being stopped.
pub fn is_failure(status: i32) -> bool {
    status > 0 || matches!(status, EXCEEDED_VIRTUAL_MEMORY | EXCEEDED_PHYSICAL_MEMORY | UNSET | NOT_LAUNCHED)
}
