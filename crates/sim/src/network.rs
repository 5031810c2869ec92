//! What can happen to a call on its way.

use std::time::Duration;

use fastrand::Rng;

/// Each field is the chance of that fault for one call. The default is a perfect network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Network {
    pub lose_call: f64,
    pub lose_reply: f64,
    /// Its sender gives up on it and tries again, and then it arrives after all.
    pub delay_call: f64,
    pub repeat_call: f64,
}

/// What becomes of one call.
#[derive(Default)]
pub struct Delivery {
    pub arrives: bool,
    pub answered: bool,
    /// A copy arrives this much later, and its answer goes nowhere.
    pub late_copy: Option<Duration>,
}

impl Network {
    pub fn delivery(&self, rng: &mut Rng) -> Delivery {
        let mut happens = |chance: f64| chance > 0.0 && rng.f64() < chance;
        let (lost, late) = (happens(self.lose_call), happens(self.delay_call));
        let (unanswered, repeated) = (happens(self.lose_reply), happens(self.repeat_call));
        let arrives = !lost && !late;
        let late_copy = (late || repeated).then(|| Duration::from_millis(250 * rng.u64(0..12)));
        Delivery { arrives, answered: arrives && !unanswered, late_copy }
    }
}
