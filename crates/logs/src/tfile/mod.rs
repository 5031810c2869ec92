//! Hadoop's unsorted TFile: blocks of records, then named meta blocks, then their index and a trailer.
//!
//! A record is a key with its length, and a value in chunks. Each chunk but the last has a negative length.

mod read;
mod window;
mod write;

use std::io::{self, Read};

pub(crate) use read::{Block, Mark, Reader};
pub(crate) use write::Writer;

const MAGIC: [u8; 16] = 0xd111_d368_91b5_d7b6_39df_4140_92ba_e150_u128.to_be_bytes();
/// Major and minor.
const VERSION: [u8; 4] = [0, 1, 0, 0];
const META_PREFIX: &str = "data:";
const BLOCK_INDEX: &str = "BCFile.index";
const MAX_KEY_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is not a whole TFile: it was cut short, or has another format")]
    NotTFile,
    #[error("it is compressed with {0:?}, and heddle reads only `none` and `gz`")]
    Compression(String),
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for FormatError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Damaged("a part is shorter than its stated length"),
            _ => error.downcast().unwrap_or_else(Self::Io),
        }
    }
}

pub(crate) fn damaged(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, FormatError::Damaged(what))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    /// A zlib stream, whatever its name suggests.
    Gz,
}

impl Compression {
    fn name(self) -> &'static [u8] {
        match self {
            Self::None => b"none",
            Self::Gz => b"gz",
        }
    }

    fn read(input: &mut impl Read) -> Result<Self, FormatError> {
        let name = read_sized(input, 64)?;
        let known = [Self::None, Self::Gz].into_iter().find(|known| known.name() == name);
        known.ok_or_else(|| FormatError::Compression(String::from_utf8_lossy(&name).into_owned()))
    }
}

/// Where a block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    compression: Compression,
    offset: u64,
    stored_bytes: u64,
    raw_bytes: u64,
}

impl Region {
    fn read(input: &mut impl Read, compression: Compression) -> io::Result<Self> {
        let mut next = || read_count(input, i64::MAX as u64);
        Ok(Self { compression, offset: next()?, stored_bytes: next()?, raw_bytes: next()? })
    }

    fn put(&self, out: &mut Vec<u8>) {
        for number in [self.offset, self.stored_bytes, self.raw_bytes] {
            put_number(out, number as i64);
        }
    }
}

/// The short forms of TFile's own variable-length integer: the bytes after the first, and the middle and the half
/// width of the range of first bytes, which carries the number's top bits.
const SHORT_FORMS: [(usize, i64, i64); 4] = [(0, 0, 0), (1, -52, 20), (2, -88, 16), (3, -112, 8)];
/// Added to the count of bytes that follow, it gives the first byte of a long form.
const LONG_FORM: i64 = -129;

fn short_forms() -> impl Iterator<Item = (usize, i64, std::ops::Range<i64>)> {
    let tops = |rest, half: i64| if rest == 0 { -32..128 } else { -half..half };
    SHORT_FORMS.into_iter().map(move |(rest, middle, half)| (rest, middle, tops(rest, half)))
}

fn put_number(out: &mut Vec<u8>, number: i64) {
    let short = short_forms().find(|(rest, _, tops)| tops.contains(&(number >> (8 * rest))));
    let (first, rest) = short.map(|(rest, middle, _)| (middle + (number >> (8 * rest)), rest)).unwrap_or_else(|| {
        let rest = (4..8).find(|rest| matches!(number >> (8 * rest - 1), -1 | 0)).unwrap_or(8);
        (LONG_FORM + rest as i64, rest)
    });
    out.push(first as u8);
    out.extend(&number.to_be_bytes()[8 - rest..]);
}

fn read_number(input: &mut impl Read) -> io::Result<i64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[..1])?;
    let first = i64::from(bytes[0] as i8);
    let (top, rest) = match short_forms().find(|(_, middle, tops)| tops.contains(&(first - middle))) {
        Some((rest, middle, _)) => (Some(first - middle), rest),
        None if (4..=8).contains(&(first - LONG_FORM)) => (None, (first - LONG_FORM) as usize),
        None => return Err(damaged("a number is malformed")),
    };
    input.read_exact(&mut bytes[..rest])?;
    let top = top.unwrap_or(i64::from(bytes[0] as i8 >> 7));
    Ok(bytes[..rest].iter().fold(top, |number, byte| number << 8 | i64::from(*byte)))
}

fn read_count(input: &mut impl Read, most: u64) -> io::Result<u64> {
    let count = u64::try_from(read_number(input)?).ok().filter(|count| *count <= most);
    count.ok_or_else(|| damaged("a length is out of range"))
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.extend(bytes);
}

fn read_sized(input: &mut impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; read_count(input, most)? as usize];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(number: i64) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_number(&mut bytes, number);
        bytes
    }

    #[test]
    fn numbers_have_hadoops_bytes() {
        assert_eq!(encoded(-32), [0xe0]);
        assert_eq!(encoded(-33), [0xcb, 0xdf]);
        assert_eq!(encoded(128), [0xcc, 0x80]);
        assert_eq!(encoded(5120), [0xa8, 0x14, 0]);
        assert_eq!(encoded(1 << 20), [0x90, 0x10, 0, 0]);
        assert_eq!(encoded(1 << 27), [0x83, 8, 0, 0, 0]);
        assert_eq!(encoded(1 << 31), [0x84, 0, 0x80, 0, 0, 0]);
    }

    #[test]
    fn numbers_of_every_width_come_back() {
        let near_powers = (0..63).flat_map(|bit| [-1, 0, 1].map(|step| (1_i64 << bit) + step));
        for number in near_powers.chain(0..6000).chain([i64::MAX]).flat_map(|number| [number, !number]) {
            assert_eq!(read_number(&mut &encoded(number)[..]).unwrap(), number);
        }
    }
}
