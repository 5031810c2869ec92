//! What a file that was read says beside its value.

use heddle_config::Checked;

pub(crate) fn log_warnings<T>(checked: Checked<T>) -> T {
    checked.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    checked.value
}
