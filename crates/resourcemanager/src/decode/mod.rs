//! From the wire's messages to the core's words. What comes in is checked here, so the core keeps nothing unbounded.

pub(crate) mod asks;
mod fields;
pub(crate) mod filter;
pub(crate) mod submission;

pub(crate) use fields::{MAX_NAME, MAX_QUEUE, MAX_URL, checked, clipped, name, node_id};
