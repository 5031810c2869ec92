use std::time::UNIX_EPOCH;

use heddle_model::Timestamp;

pub(crate) fn now() -> Timestamp {
    Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or_default()
}
