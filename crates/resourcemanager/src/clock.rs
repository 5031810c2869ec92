//! The core's time, which no change of the system's clock disturbs, and its relation to the time of day.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use heddle_model::Timestamp;
use tokio::time::Instant;

/// Smaller differences are ignored, so that a reported time does not flicker.
const TOLERANCE_MILLIS: i64 = 1000;
const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

pub(crate) struct Clock {
    started: Timestamp,
    origin: Instant,
    /// How far the time of day has moved ahead, as when the machine slept. Nodes judge a token's expiry by it.
    skew: AtomicI64,
}

impl Clock {
    pub(crate) fn start_after(earlier: Timestamp) -> Self {
        let started = time_of_day().max(earlier + Duration::from_millis(1));
        let clock = Self { started, origin: Instant::now(), skew: AtomicI64::new(0) };
        clock.follow_time_of_day();
        clock
    }

    pub(crate) fn started(&self) -> Timestamp {
        self.started
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.started + self.origin.elapsed()
    }

    pub(crate) fn instant_of(&self, time: Timestamp) -> Instant {
        // "Never" is beyond what an `Instant` can hold.
        self.origin + (time - self.started).min(CENTURY)
    }

    pub(crate) fn follow_time_of_day(&self) {
        let skew = time_of_day().0 - self.now().0;
        if (skew - self.skew.load(Relaxed)).abs() > TOLERANCE_MILLIS {
            self.skew.store(skew, Relaxed);
        }
    }

    pub(crate) fn skew(&self) -> i64 {
        self.skew.load(Relaxed)
    }

    pub(crate) fn to_wire(&self, time: Timestamp) -> i64 {
        time.0.saturating_add(self.skew.load(Relaxed))
    }

    pub(crate) fn to_core(&self, millis: i64) -> Timestamp {
        Timestamp(millis.saturating_sub(self.skew.load(Relaxed)))
    }
}

fn time_of_day() -> Timestamp {
    Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO)
}
