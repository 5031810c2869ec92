use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use heddle_filesystem::RandomAccess;
use heddle_logs::{Compression, Entry, FormatError, LogReader, LogWriter};

use crate::{HEADER, container};

type Logs = Vec<(i64, &'static str, Vec<u8>)>;

struct Memory {
    bytes: Bytes,
    fetched: AtomicU64,
}

impl RandomAccess for Memory {
    fn length(&self) -> io::Result<u64> {
        Ok(self.bytes.len() as u64)
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.fetched.fetch_add(range.end - range.start, Ordering::Relaxed);
        Ok(self.bytes.slice(range.start as usize..range.end as usize))
    }
}

fn memory(bytes: Vec<u8>) -> Arc<Memory> {
    Arc::new(Memory { bytes: bytes.into(), fetched: AtomicU64::new(0) })
}

fn written(logs: &Logs, compression: Compression) -> Vec<u8> {
    let mut writer = LogWriter::new(Vec::new(), compression, &HEADER).unwrap();
    for (number, name, bytes) in logs {
        writer.add(container(*number), name, bytes.len() as u64, &bytes[..]).unwrap();
    }
    writer.finish(b"receipt").unwrap()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn content(reader: &mut LogReader, entry: &Entry, from: u64) -> Result<Vec<u8>, FormatError> {
    let mut bytes = Vec::new();
    reader.read(entry, from)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[test]
fn logs_come_back_whole_or_in_part_and_in_any_order() {
    let logs: Logs = vec![
        (1, "empty", Vec::new()),
        (1, "größe \u{1f9f5}", b"text\n".to_vec()),
        (2, "large", noise((2 << 20) + 5)),
        (2, "after", b"tail".to_vec()),
        // With its name and length, it fills one chunk exactly.
        (3, "x", noise((1 << 20) - 12)),
        (4, "empty", Vec::new()),
    ];
    for compression in [Compression::None, Compression::Gz] {
        let mut reader = LogReader::open(memory(written(&logs, compression))).unwrap();
        let (entries, fault) = reader.entries();
        assert!(fault.is_none() && entries.len() == logs.len(), "{fault:?}");
        let pairs = entries.iter().zip(&logs);
        for (entry, (number, name, bytes)) in pairs.clone().chain(pairs.rev()) {
            assert_eq!((entry.container, &*entry.name), (container(*number), *name));
            assert!(content(&mut reader, entry, 0).unwrap() == *bytes, "{name} differs");
        }
        assert_eq!(content(&mut reader, &entries[2], 2 << 20).unwrap(), logs[2].2[2 << 20..]);
        assert_eq!(reader.receipt().unwrap(), b"receipt");
    }
}

#[test]
fn listing_an_uncompressed_file_fetches_little_of_it() {
    let source = memory(written(&vec![(1, "large", vec![0; 16 << 20])], Compression::None));
    assert_eq!(LogReader::open(source.clone()).unwrap().entries().0[0].length, 16 << 20);
    assert!(source.fetched.load(Ordering::Relaxed) < 1 << 20);
}

#[test]
fn a_log_that_shrinks_fails_the_write() {
    let mut writer = LogWriter::new(Vec::new(), Compression::None, &HEADER).unwrap();
    assert!(writer.add(container(1), "stdout", 10, &b"short"[..]).unwrap_err().to_string().contains("shrank"));
}

#[test]
fn other_formats_and_compressions_are_named() {
    let refusal = |bytes: Vec<u8>| LogReader::open(memory(bytes)).err().unwrap().to_string();
    let whole = written(&Vec::new(), Compression::None);
    assert!(refusal(Vec::new()).contains("not a whole TFile"));
    assert!(refusal(whole[..whole.len() - 1].to_vec()).contains("not a whole TFile"));
    let name = whole.windows(5).rposition(|bytes| bytes == b"\x04none").unwrap();
    assert!(refusal([&whole[..name], b"\x03lzo", &whole[name + 5..]].concat()).contains("compressed with \"lzo\""));
}

#[test]
fn a_damaged_block_is_reported_and_does_not_hide_the_next() {
    let mut bytes = written(&vec![(1, "first", noise(300_000)), (2, "second", b"sound".to_vec())], Compression::Gz);
    bytes[150_000] ^= 1;
    let mut reader = LogReader::open(memory(bytes)).unwrap();
    let (entries, fault) = reader.entries();
    assert!(fault.is_some());
    assert_eq!(content(&mut reader, entries.last().unwrap(), 0).unwrap(), b"sound");
}

#[test]
fn a_damaged_key_or_length_is_reported_and_does_not_hide_the_next_container() {
    let logs = vec![(1, "stdout", b"hello".to_vec()), (1, "stderr", b"world".to_vec()), (2, "last", b"sound".to_vec())];
    let sound = written(&logs, Compression::None);
    for (found, damage, cause) in
        [(&b"container"[..], &b"contailer"[..], "key"), (b"\x015hello", b"\x019hello", "name")]
    {
        let (mut bytes, at) = (sound.clone(), sound.windows(found.len()).position(|bytes| bytes == found).unwrap());
        bytes[at..][..damage.len()].copy_from_slice(damage);
        let mut reader = LogReader::open(memory(bytes)).unwrap();
        let (entries, fault) = reader.entries();
        assert!(fault.unwrap().to_string().contains(cause));
        assert_eq!(content(&mut reader, entries.last().unwrap(), 0).unwrap(), b"sound");
    }
}

#[test]
fn a_compressed_log_that_breaks_off_is_read_up_to_there() {
    let log = noise(2 << 20);
    let mut bytes = written(&vec![(1, "long", log.clone())], Compression::Gz);
    bytes[1 << 20..2 << 20].fill(0xff);
    let mut reader = LogReader::open(memory(bytes)).unwrap();
    let (entries, fault) = reader.entries();
    assert!(fault.is_some() && content(&mut reader, &entries[0], 0).unwrap().starts_with(&log[..900_000]));
}

#[test]
fn no_damage_panics_or_gives_more_than_was_listed() {
    let logs = vec![(1, "stdout", b"hello".to_vec()), (1, "stderr", Vec::new()), (2, "stdout", noise(200))];
    let mut random = fastrand::Rng::with_seed(1);
    for sound in [Compression::None, Compression::Gz].map(|compression| written(&logs, compression)) {
        for _ in 0..3000 {
            let mut bytes = sound.clone();
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(1..10));
            random.fill(&mut bytes[start..end]);
            let Ok(mut reader) = LogReader::open(memory(bytes)) else { continue };
            let _ = reader.receipt();
            for entry in reader.entries().0 {
                assert!(content(&mut reader, &entry, 0).is_ok_and(|bytes| bytes.len() as u64 == entry.length));
            }
        }
    }
}
