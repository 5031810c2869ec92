//! Writing a TFile in one pass, with one chunk in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::write::ZlibEncoder;

use super::{BLOCK_INDEX, Compression, MAGIC, META_PREFIX, Region, VERSION, put_number, put_sized};

const CHUNK_BYTES: usize = 1 << 20;
/// A block ends with the record that takes it past this.
const BLOCK_BYTES: u64 = 256 << 10;

/// Bytes written to it go to the value of the current record.
pub(crate) struct Writer<W> {
    blocks: Blocks<W>,
    chunk: Vec<u8>,
    /// Of the current record.
    key: Option<Vec<u8>>,
    /// The first key, and then for each block its last key and its count of records.
    key_index: Vec<u8>,
    regions: Vec<Region>,
    records: i64,
    records_in_block: i64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, compression: Compression) -> io::Result<Self> {
        Ok(Self {
            blocks: Blocks::new(out, compression)?,
            chunk: Vec::new(),
            key: None,
            key_index: Vec::new(),
            regions: Vec::new(),
            records: 0,
            records_in_block: 0,
        })
    }

    pub fn begin_record(&mut self, key: &[u8]) -> io::Result<()> {
        self.end_record(BLOCK_BYTES)?;
        let mut sized = Vec::new();
        put_sized(&mut sized, key);
        if self.records == 0 {
            put_sized(&mut self.key_index, &sized);
        }
        self.records += 1;
        self.records_in_block += 1;
        self.blocks.write(self.key.insert(sized))
    }

    /// There must have been a record. Other readers pass over the extra meta block.
    pub fn finish(mut self, extra_name: &str, extra: &[u8]) -> io::Result<W> {
        self.end_record(0)?;
        let compression = self.blocks.compression.name();
        let mut summary = VERSION.to_vec();
        put_number(&mut summary, self.records);
        put_sized(&mut summary, b"");
        let mut block_index = Vec::new();
        put_sized(&mut block_index, compression);
        put_number(&mut block_index, self.regions.len() as i64);
        self.regions.iter().for_each(|region| region.put(&mut block_index));

        let meta = BTreeMap::from([
            ("TFile.meta", &summary[..]),
            ("TFile.index", &self.key_index),
            (BLOCK_INDEX, &block_index),
            (extra_name, extra),
        ]);
        let mut index = Vec::new();
        put_number(&mut index, meta.len() as i64);
        for (name, bytes) in meta {
            put_sized(&mut index, format!("{META_PREFIX}{name}").as_bytes());
            put_sized(&mut index, compression);
            self.blocks.write(bytes)?;
            self.blocks.end_block()?.put(&mut index);
        }
        let Blocks { mut out, offset, .. } = self.blocks;
        out.write_all(&[&index[..], &offset.to_be_bytes(), &VERSION, &MAGIC].concat())?;
        Ok(out)
    }

    fn end_record(&mut self, block_bytes: u64) -> io::Result<()> {
        let Some(mut entry) = self.key.take() else { return Ok(()) };
        self.write_chunk(self.chunk.len() as i64)?;
        if self.blocks.raw_bytes >= block_bytes {
            self.regions.push(self.blocks.end_block()?);
            put_number(&mut entry, std::mem::take(&mut self.records_in_block));
            put_sized(&mut self.key_index, &entry);
        }
        Ok(())
    }

    fn write_chunk(&mut self, stated_length: i64) -> io::Result<()> {
        let mut length = Vec::new();
        put_number(&mut length, stated_length);
        self.blocks.write(&length)?;
        self.blocks.write(&self.chunk)?;
        self.chunk.clear();
        Ok(())
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES && !bytes.is_empty() {
            self.write_chunk(-(CHUNK_BYTES as i64))?;
        }
        let count = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Blocks<W> {
    out: W,
    compression: Compression,
    encoder: Option<ZlibEncoder<Vec<u8>>>,
    offset: u64,
    /// Of the current block, as is the next field.
    start: u64,
    raw_bytes: u64,
}

impl<W: Write> Blocks<W> {
    fn new(mut out: W, compression: Compression) -> io::Result<Self> {
        out.write_all(&MAGIC)?;
        let offset = MAGIC.len() as u64;
        Ok(Self { out, compression, encoder: None, offset, start: offset, raw_bytes: 0 })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.raw_bytes += bytes.len() as u64;
        if self.compression == Compression::None {
            return self.store(bytes);
        }
        let encoder = self.encoder.get_or_insert_with(|| ZlibEncoder::new(Vec::new(), flate2::Compression::default()));
        encoder.write_all(bytes)?;
        let packed = std::mem::take(encoder.get_mut());
        self.store(&packed)
    }

    fn end_block(&mut self) -> io::Result<Region> {
        if let Some(encoder) = self.encoder.take() {
            self.store(&encoder.finish()?)?;
        }
        let offset = std::mem::replace(&mut self.start, self.offset);
        let raw_bytes = std::mem::take(&mut self.raw_bytes);
        Ok(Region { compression: self.compression, offset, stored_bytes: self.offset - offset, raw_bytes })
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}
