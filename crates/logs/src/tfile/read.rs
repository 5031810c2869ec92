//! Reading a TFile. No length in it is trusted with memory.

use std::io::{self, Read};
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;
use heddle_filesystem::RandomAccess;

use super::window::Window;
use super::{
    BLOCK_INDEX, Compression, FormatError, MAGIC, MAX_KEY_BYTES, META_PREFIX, Region, VERSION, damaged, read_count,
    read_number, read_sized,
};

const TRAILER_BYTES: u64 = 28;
const MAX_META_BLOCKS: u64 = 256;
const MAX_META_NAME_BYTES: u64 = 1024;
/// Every block but the last holds a container, so this is far beyond any node's share of one application.
const MAX_BLOCKS: u64 = 1 << 20;

pub(crate) struct Reader {
    source: Arc<dyn RandomAccess>,
    /// Where the blocks end.
    index_offset: u64,
    meta: Vec<(Vec<u8>, Region)>,
}

impl Reader {
    pub fn open(source: Arc<dyn RandomAccess>) -> Result<Self, FormatError> {
        let end = source.length()?.checked_sub(TRAILER_BYTES).ok_or(FormatError::NotTFile)?;
        let (mut trailer, mut offset, mut version, mut magic) =
            (Window::new(&source, end..end + TRAILER_BYTES), [0; 8], [0; 4], [0; 16]);
        [&mut offset[..], &mut version, &mut magic].into_iter().try_for_each(|part| trailer.read_exact(part))?;
        let index_offset = u64::from_be_bytes(offset);
        if magic != MAGIC || version[..2] != VERSION[..2] || index_offset > end {
            return Err(FormatError::NotTFile);
        }
        let mut index = Window::new(&source, index_offset..end);
        let count = read_count(&mut index, MAX_META_BLOCKS)?;
        let read_entry = |_| {
            let (name, compression) = (read_sized(&mut index, MAX_META_NAME_BYTES)?, Compression::read(&mut index)?);
            Ok((name, Region::read(&mut index, compression)?))
        };
        Ok(Self { meta: (0..count).map(read_entry).collect::<Result<_, FormatError>>()?, source, index_offset })
    }

    pub fn meta(&self, name: &str) -> io::Result<Option<impl Read + use<>>> {
        let name = format!("{META_PREFIX}{name}");
        let found = self.meta.iter().find(|(known, _)| known == name.as_bytes());
        found.map(|(_, region)| self.stream(*region)).transpose()
    }

    pub fn regions(&self) -> Result<Vec<Region>, FormatError> {
        let mut index = self.meta(BLOCK_INDEX)?.ok_or(FormatError::Damaged("it has no index of blocks"))?;
        let compression = Compression::read(&mut index)?;
        let count = read_count(&mut index, MAX_BLOCKS)?;
        let regions = (0..count).map(|_| Region::read(&mut index, compression)).collect::<io::Result<Vec<_>>>()?;
        if regions.windows(2).any(|pair| pair[0].offset + pair[0].stored_bytes > pair[1].offset) {
            return Err(FormatError::Damaged("its blocks overlap"));
        }
        Ok(regions)
    }

    pub fn block(&self, region: Region) -> io::Result<Block> {
        Ok(Block { stream: self.stream(region)?, chunk: Chunk::NONE })
    }

    /// Goes on from `near` if that is on the way, so that reading in order unpacks each block once.
    pub fn resume(&self, mark: Mark, near: Option<Block>) -> io::Result<Block> {
        let near = near.filter(|block| block.stream.region == mark.region && block.stream.position <= mark.position);
        let mut stream = near.map_or_else(|| self.stream(mark.region), |block| Ok(block.stream))?;
        stream.skip(mark.position - stream.position)?;
        Ok(Block { stream, chunk: mark.chunk })
    }

    fn stream(&self, region: Region) -> io::Result<Stream> {
        let end = Some(region.offset + region.stored_bytes).filter(|end| *end <= self.index_offset);
        let window = Window::new(&self.source, region.offset..end.ok_or_else(|| damaged("a block lies outside it"))?);
        let bytes = match region.compression {
            Compression::None => Stored::Plain(window),
            Compression::Gz => Stored::Packed(ZlibDecoder::new(window)),
        };
        Ok(Stream { region, position: 0, bytes })
    }
}

enum Stored {
    Plain(Window),
    Packed(ZlibDecoder<Window>),
}

/// A block's raw bytes.
struct Stream {
    region: Region,
    position: u64,
    bytes: Stored,
}

impl Stream {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        let skipped = match &mut self.bytes {
            Stored::Plain(window) => window.skip(count),
            Stored::Packed(decoder) => io::copy(&mut decoder.take(count), &mut io::sink())?,
        };
        self.position += skipped;
        if skipped < count { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.bytes {
            Stored::Plain(window) => window.read(buffer)?,
            Stored::Packed(decoder) => decoder.read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

#[derive(Clone, Copy, Debug)]
struct Chunk {
    left: u64,
    is_last: bool,
}

impl Chunk {
    const NONE: Self = Self { left: 0, is_last: true };
}

/// A place within a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    region: Region,
    position: u64,
    chunk: Chunk,
}

/// The records of a block. Reading it gives the value of the current one.
pub(crate) struct Block {
    stream: Stream,
    chunk: Chunk,
}

impl Block {
    pub fn next_key(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.skip(u64::MAX)?;
        if self.stream.position >= self.stream.region.raw_bytes {
            // Reaching the end of a zlib stream is what checks its sum.
            let is_longer = self.stream.read(&mut [0])? > 0;
            return if is_longer { Err(damaged("a block is longer than its stated length")) } else { Ok(None) };
        }
        self.chunk.is_last = false;
        read_sized(&mut self.stream, MAX_KEY_BYTES).map(Some)
    }

    pub fn mark(&self) -> Mark {
        Mark { region: self.stream.region, position: self.stream.position, chunk: self.chunk }
    }

    /// Whether the value has more.
    pub fn has_more(&mut self) -> io::Result<bool> {
        while self.chunk.left == 0 && !self.chunk.is_last {
            let length = read_number(&mut self.stream)?;
            self.chunk = Chunk { left: length.unsigned_abs(), is_last: length >= 0 };
        }
        Ok(self.chunk.left > 0)
    }

    /// Returns how many bytes of the value there were to skip.
    pub fn skip(&mut self, count: u64) -> io::Result<u64> {
        let mut skipped = 0;
        while skipped < count && self.has_more()? {
            let step = self.chunk.left.min(count - skipped);
            self.stream.skip(step)?;
            self.chunk.left -= step;
            skipped += step;
        }
        Ok(skipped)
    }
}

impl Read for Block {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() || !self.has_more()? {
            return Ok(0);
        }
        let count = (&mut self.stream).take(self.chunk.left).read(buffer)?;
        self.chunk.left -= count as u64;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}
