//! From the core's words to the wire's messages.

mod encoder;
mod errors;
pub(crate) mod grants;
pub(crate) mod labels;
pub(crate) mod nodes;
pub(crate) mod queues;
pub(crate) mod reports;

pub(crate) use encoder::Encoder;
pub(crate) use errors::refusal;
