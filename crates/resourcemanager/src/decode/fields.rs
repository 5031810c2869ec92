//! Names and ids, and how long they may be.

use heddle_model::{Name, NodeId};
use heddle_wire::{Invalid, proto};

/// In bytes, for a host, rack, label, user or version.
pub(crate) const MAX_NAME: usize = 255;
pub(crate) const MAX_QUEUE: usize = 4 << 10;
pub(crate) const MAX_URL: usize = 8 << 10;

/// An empty name costs no allocation.
pub(crate) fn name(text: &str) -> Name {
    if text.is_empty() { Name::default() } else { text.into() }
}

pub(crate) fn checked(what: &'static str, text: &str, limit: usize) -> Result<Name, Invalid> {
    Invalid::check_name(what, text, limit).map(|()| name(text))
}

/// For text that is not worth refusing a call over.
pub(crate) fn clipped(text: &str, limit: usize) -> Name {
    name(&text[..text.floor_char_boundary(limit)])
}

pub(crate) fn node_id(id: Option<&proto::NodeId>) -> Result<NodeId, Invalid> {
    id.ok_or(Invalid::Missing("node id"))?.try_into()
}
