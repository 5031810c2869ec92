//! Caps on what fetchers can make the service hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Budget {
    taken: Arc<AtomicUsize>,
    limit: usize,
}

/// Part of a budget, which is given back on drop.
pub(crate) struct Share {
    taken: Arc<AtomicUsize>,
    amount: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { taken: Arc::default(), limit }
    }

    pub fn take(&self, amount: usize) -> Option<Share> {
        let add = |taken: usize| taken.checked_add(amount).filter(|sum| *sum <= self.limit);
        self.taken.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Share { taken: Arc::clone(&self.taken), amount })
    }

    pub fn is_over_half_taken(&self) -> bool {
        self.taken.load(Relaxed) > self.limit.div_ceil(2)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.taken.fetch_sub(self.amount, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_refused_until_enough_is_given_back() {
        let budget = Budget::new(10);
        let share = budget.take(6).unwrap();
        assert!(budget.is_over_half_taken() && budget.take(5).is_none() && budget.take(usize::MAX).is_none());
        drop(share);
        assert!(budget.take(10).is_some());
    }
}
