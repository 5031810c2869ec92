//! A level over time, as inline SVG.

use askama::Template;
use heddle_http::words;

use crate::web::history::{Level, Sample};

/// The plot's edges, in a view of 420 by 170.
const LEFT: f64 = 58.0;
const RIGHT: f64 = 416.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 148.0;
const POINTS: usize = 180;
/// Demand can dwarf the cluster, so it is cut off at this multiple of it.
const MOST_DEMAND: i64 = 2;

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    title: &'static str,
    used_label: &'static str,
    used: String,
    /// Stacked on what is used.
    waiting: String,
    total: String,
    /// Each with its height.
    levels: Vec<(f64, String)>,
    times: [String; 2],
}

impl Chart {
    /// `samples` is not empty.
    pub fn new(
        [title, used_label]: [&'static str; 2],
        samples: &[Sample],
        level: fn(&Sample) -> Level,
        in_words: fn(i64) -> String,
    ) -> Self {
        let (start, end) = (samples[0].time, samples[samples.len() - 1].time);
        // Each point stands for the busiest of its samples, so that no peak is lost.
        let demand = |sample: &&Sample| level(sample).used + level(sample).waiting;
        let peaks = samples.chunks(samples.len().div_ceil(POINTS)).filter_map(|some| some.iter().max_by_key(demand));
        let (most, size) = peaks.clone().fold((0, 0), |(most, size), sample| {
            (demand(&sample).max(most), level(sample).total.max(level(sample).used).max(size))
        });
        let has_size = samples.iter().any(|sample| level(sample).total > 0);
        let ceiling = if has_size { most.clamp(size, size * MOST_DEMAND) } else { most }.max(2);
        let ceiling = ceiling + ceiling % 2;
        let y = |amount: i64| BOTTOM - (BOTTOM - TOP) * words::percent(amount, ceiling) / 100.0;
        let x = |time: i64| LEFT + (RIGHT - LEFT) * words::percent(time - start, end - start) / 100.0;
        let line = |amount: fn(Level) -> i64| {
            peaks.clone().map(|sample| format!("{:.1},{:.1} ", x(sample.time), y(amount(level(sample))))).collect()
        };
        Self {
            title,
            used_label,
            used: line(|level| level.used),
            waiting: line(|level| level.used + level.waiting),
            total: if has_size { line(|level| level.total) } else { String::new() },
            levels: [0, ceiling / 2, ceiling].map(|amount| (y(amount), in_words(amount))).into(),
            times: [start, end].map(|time| words::time(time, "%H:%M:%S")),
        }
    }
}
