//! Aggregated logs.

mod retention;
mod status;

pub(crate) use retention::{delete_expired_for_ever, prune_statuses_for_ever};
pub(crate) use status::LogStatuses;
