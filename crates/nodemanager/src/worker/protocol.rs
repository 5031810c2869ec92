//! What passes between the daemon and a worker: frames of a kind, a length and a body.

use std::io::{self, Read, Write};

use heddle_filesystem::FileSystems;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::users::UnixUser;

/// The most that a frame of JSON may hold.
const MAX_MESSAGE: u32 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// To the worker: first a [`Hello`], then each job's kind and the job.
    Request,
    /// Raw bytes of a job's. An empty one only shows that the job is making progress.
    Data,
    Note,
    /// The job's result.
    Done,
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub kind: Kind,
    pub length: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub user: String,
    pub unix_user: Option<UnixUser>,
    pub file_systems: FileSystems,
}

pub(super) fn write_frame(mut socket: impl Write, kind: Kind, body: &[u8]) -> io::Result<()> {
    let [a, b, c, d] = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    socket.write_all(&[kind as u8, a, b, c, d])?;
    socket.write_all(body)
}

pub(super) fn write_message(socket: impl Write, kind: Kind, message: &impl Serialize) -> io::Result<()> {
    write_frame(socket, kind, &serde_json::to_vec(message)?)
}

pub(super) fn read_header(mut socket: impl Read) -> io::Result<Header> {
    let mut header = [0; 5];
    socket.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let kind = [Kind::Request, Kind::Data, Kind::Note, Kind::Done].into_iter().find(|known| *known as u8 == kind);
    Ok(Header { kind: kind.ok_or(io::ErrorKind::InvalidData)?, length: u32::from_le_bytes(length) })
}

pub(super) fn read_message<T: DeserializeOwned>(mut socket: impl Read, header: Header) -> io::Result<T> {
    if header.length > MAX_MESSAGE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut body = vec![0; header.length as usize];
    socket.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}
