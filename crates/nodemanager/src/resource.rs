//! The files that a container asks for.

use heddle_filesystem::Location;
use serde::{Deserialize, Serialize};

/// A file or directory that a container needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LocalResource {
    pub location: Location,
    /// The source's modification time in milliseconds, as the application saw it.
    pub timestamp: i64,
    pub treatment: Treatment,
    pub visibility: Visibility,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Treatment {
    Copy,
    Unpack,
    /// Keeps a jar, and beside it those of its entries whose whole name matches the expression.
    UnpackMatching(Option<String>),
}

/// Who shares a localised file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Visibility {
    Public,
    User,
    Application,
}
