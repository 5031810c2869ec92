//! Whether a container that has failed is launched again.

use std::time::Duration;

use heddle_model::Timestamp;
use heddle_wire::proto::{ContainerRetryContext, ContainerRetryPolicy};

const FOR_EVER: i32 = -1;

/// A container's relaunches so far.
#[derive(Default)]
pub(super) struct Retries(pub Vec<Timestamp>);

impl Retries {
    /// Counts one more and returns the pause before it, if the context allows it.
    pub fn take(&mut self, context: &ContainerRetryContext, status: i32, now: Timestamp) -> Option<Duration> {
        let is_covered = match context.retry_policy() {
            ContainerRetryPolicy::NeverRetry => false,
            ContainerRetryPolicy::RetryOnAllErrors => true,
            ContainerRetryPolicy::RetryOnSpecificErrorCodes => context.error_codes.contains(&status),
        };
        let (most, window) = (context.max_retries(), context.failures_validity_interval());
        self.0.retain(|earlier| most != FOR_EVER && (window <= 0 || now.0 - earlier.0 <= window));
        let is_allowed = is_covered && (most == FOR_EVER || self.0.len() < most.try_into().unwrap_or_default());
        self.0.extend(is_allowed.then_some(now));
        is_allowed.then(|| Duration::from_millis(context.retry_interval().try_into().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_within_the_window_count() {
        let context = ContainerRetryContext {
            retry_policy: Some(ContainerRetryPolicy::RetryOnAllErrors.into()),
            max_retries: Some(2),
            failures_validity_interval: Some(100),
            ..Default::default()
        };
        let mut retries = Retries::default();
        let allowed = [0, 50, 100, 101, 120, 300].map(|time| retries.take(&context, 1, Timestamp(time)).is_some());
        assert_eq!(allowed, [true, true, false, true, false, true]);
    }
}
