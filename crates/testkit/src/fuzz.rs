//! Seeded mutation of good inputs. `HEDDLE_FUZZ_SCALE` multiplies the rounds, and `HEDDLE_FUZZ_SEED` changes them.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// What parsers trip on: the edges of lengths and varints, and of numbers in text.
const EDGE_CASES: [&[u8]; 20] = [
    b"\0",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\x8c\x7f\xff\xff\xff",
    b"-",
    b".",
    b"%",
    b"=",
    b",",
    b"\"",
    b" ",
    b"0",
    b"NaN",
    b"e308",
    b"9223372036854775807",
    b"Pi",
    "\u{130}".as_bytes(),
    "\u{a0}".as_bytes(),
];

thread_local!(static PANICKED: Cell<bool> = const { Cell::new(false) });

pub struct Fuzzer {
    state: DefaultHasher,
    scale: usize,
}

impl Fuzzer {
    #[allow(clippy::new_without_default, reason = "it reads the environment")]
    pub fn new() -> Self {
        let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<usize>().expect(name));
        let mut state = DefaultHasher::new();
        setting("HEDDLE_FUZZ_SEED").hash(&mut state);
        Self { state, scale: setting("HEDDLE_FUZZ_SCALE") }
    }

    pub fn scaled(&self, rounds: usize) -> usize {
        rounds * self.scale
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.state.write_u8(0);
        self.state.finish() as usize % bound
    }

    /// Gives `check` mutants of `samples`. A panic on this thread fails with the input, even if something caught it.
    pub fn run(&mut self, rounds: usize, samples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8])) {
        notice_panics();
        for _ in 0..self.scaled(rounds) {
            let mut input = samples[self.below(samples.len())].as_ref().to_vec();
            for _ in 0..=self.below(3) {
                self.mutate(&mut input);
            }
            let _ = panic::catch_unwind(AssertUnwindSafe(|| check(&input)));
            assert!(!PANICKED.take(), "the input was b\"{}\"", input.escape_ascii());
        }
    }

    fn mutate(&mut self, input: &mut Vec<u8>) {
        let start = self.below(input.len() + 1);
        let end = input.len().min(start + 1 + self.below(8));
        let edge_case = EDGE_CASES[self.below(EDGE_CASES.len())].to_vec();
        let (range, replacement) = match self.below(6) {
            0 => (start..input.len(), Vec::new()),
            1 => (start..end, Vec::new()),
            2 => (start..start, input[start..end].to_vec()),
            3 => (start..start, edge_case),
            4 => (start..input.len().min(start + edge_case.len()), edge_case),
            _ => (start..end.min(start + 1), vec![self.below(256) as u8]),
        };
        input.splice(range, replacement);
    }
}

fn notice_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |details| {
            PANICKED.set(true);
            report(details);
        }));
    });
    PANICKED.set(false);
}
