//! The core's time, which no change of the system's clock disturbs, and its relation to the time of day.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use heddle_cluster::ApplicationReport;
use heddle_model::Timestamp;
use heddle_wire::{Exception, Invalid};
use jiff::tz::TimeZone;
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

    /// From a filter's times of day. What has not happened counts as time 0, whatever the skew.
    pub(crate) fn period(&self, begin: Option<i64>, end: Option<i64>) -> Option<RangeInclusive<Timestamp>> {
        let first = begin.filter(|&begin| begin > 0).map_or(Timestamp(0), |begin| self.to_core(begin));
        begin.or(end).map(|_| first..=self.to_core(end.unwrap_or(i64::MAX)))
    }

    /// When an application expires and how many seconds it has left, as YARN tells them.
    pub(crate) fn lifetime_of(&self, report: &ApplicationReport) -> (String, i64) {
        match report.deadline.and_then(|deadline| Some((format_time(self.to_wire(deadline))?, deadline))) {
            None => ("UNLIMITED".to_owned(), -1),
            Some((expiry, _)) if report.finished.is_some() => (expiry, 0),
            Some((expiry, deadline)) => (expiry, (deadline - self.now()).as_secs().cast_signed()),
        }
    }
}

/// `None` past the year 9999.
pub(crate) fn format_time(millis: i64) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(millis).ok()?.to_zoned_datetime(TimeZone::system());
    Some(time.strftime("%Y-%m-%dT%H:%M:%S%.3f%z").to_string())
}

pub(crate) fn parse_time(time: &str) -> Result<i64, Exception> {
    Invalid::check_name("the expiry time", time, 64)?;
    let malformed = |_| Exception::yarn(format_args!("`{time}` is not a time such as 2030-01-31T23:59:00.000+0100"));
    time.parse().map(jiff::Timestamp::as_millisecond).map_err(malformed)
}

fn time_of_day() -> Timestamp {
    Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO)
}
