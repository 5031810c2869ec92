//! Reading a range of a file whose every read may be a call to another host.

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use heddle_filesystem::RandomAccess;

const FIRST_FETCH: u64 = 32 << 10;
const LARGEST_FETCH: u64 = 4 << 20;

/// Fetches more at a time the longer it is read without a skip.
pub(super) struct Window {
    source: Arc<dyn RandomAccess>,
    unfetched: Range<u64>,
    fetched: Bytes,
    next_fetch: u64,
    /// Bytes passed over since the last fetch, in however many steps.
    gap: u64,
}

impl Window {
    pub fn new(source: &Arc<dyn RandomAccess>, range: Range<u64>) -> Self {
        Self { source: Arc::clone(source), unfetched: range, fetched: Bytes::new(), next_fetch: FIRST_FETCH, gap: 0 }
    }

    /// Returns how many bytes there were to skip.
    pub fn skip(&mut self, count: u64) -> u64 {
        let near = count.min(self.fetched.len() as u64);
        let far = (count - near).min(self.unfetched.end - self.unfetched.start);
        self.fetched.advance(near as usize);
        self.unfetched.start += far;
        self.gap += far;
        near + far
    }
}

impl BufRead for Window {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.fetched.is_empty() && !self.unfetched.is_empty() {
            if std::mem::take(&mut self.gap) > self.next_fetch {
                self.next_fetch = FIRST_FETCH;
            }
            let Range { start, end } = self.unfetched;
            self.fetched = self.source.fetch(start..end.min(start + self.next_fetch))?;
            self.unfetched.start += self.fetched.len() as u64;
            self.next_fetch = (self.next_fetch * 2).min(LARGEST_FETCH);
        }
        Ok(&self.fetched)
    }

    fn consume(&mut self, count: usize) {
        self.fetched.advance(count);
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
