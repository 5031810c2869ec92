//! Why a map's output cannot be served.

use std::io::{self, ErrorKind};

use heddle_model::ApplicationId;
use rustix::io::Errno;

/// Enough for a million partitions.
pub(crate) const MAX_INDEX_BYTES: u64 = 24 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the output of {map} in {application} cannot be served: {cause}")]
pub(crate) struct OutputError {
    pub application: ApplicationId,
    pub map: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("its files are in none of this node's working local directories")]
    Missing,
    #[error("it is behind a link, or is not a plain file of the application's user")]
    Foreign,
    #[error("its index is corrupt")]
    Corrupt,
    #[error("its index has more than {MAX_INDEX_BYTES} bytes")]
    Oversized,
    #[error("other fetches are using all the memory for indexes")]
    NoMemory,
    #[error("its data is shorter than its index says")]
    Truncated,
    #[error("it changed while it was being sent")]
    Changed,
    #[error("it has {count} partitions, and partition {asked} was asked for")]
    NoPartition { asked: usize, count: usize },
    #[error(transparent)]
    Io(io::Error),
}

impl Cause {
    /// Whether the output is gone for good, so that only running its task again can help.
    pub fn is_loss(&self) -> bool {
        match self {
            Self::Missing | Self::Corrupt | Self::Truncated => true,
            Self::Io(error) => Errno::from_io_error(error) == Some(Errno::IO),
            _ => false,
        }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => Self::Missing,
            Some(Errno::LOOP | Errno::NOTDIR) => Self::Foreign,
            None if error.kind() == ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}
