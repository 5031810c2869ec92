//! Whether this ResourceManager is the active one.

use std::sync::Arc;

use heddle_store::Lease;

use crate::operations::Operations;

#[derive(Clone)]
pub(crate) enum Role {
    Standby(Option<Leader>),
    Active(Arc<Operations>, Lease),
}

/// The active one, as a standby knows it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Leader {
    pub id: String,
    /// `host:port`.
    pub pages: String,
}
