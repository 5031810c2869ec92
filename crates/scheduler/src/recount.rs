//! Comparing a running sum with a recount.

use std::fmt::Debug;

pub fn agree<T: PartialEq + Debug>(what: impl Fn() -> String, kept: &T, recounted: &T) -> Result<(), String> {
    if kept == recounted { Ok(()) } else { Err(format!("{} is {kept:?}, but a recount gives {recounted:?}", what())) }
}
