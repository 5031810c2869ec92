//! One node's logs of one application, as a TFile.
//!
//! Three records give the version, the ACLs and the owner. Then each container has one, whose value repeats a file's
//! name, its length in decimal, and its bytes. All text is as Java's `writeUTF` writes it.

use std::io::{self, Read, Write};
use std::sync::Arc;

use heddle_filesystem::RandomAccess;
use heddle_model::ContainerId;

use crate::tfile::{Block, Compression, FormatError, Mark, Reader, Writer, damaged};

const VERSION: &str = "VERSION";
const ACLS: &str = "APPLICATION_ACL";
const OWNER: &str = "APPLICATION_OWNER";
/// heddle's own meta block.
const RECEIPT: &str = "heddle.receipt";
const MAX_RECEIPT_BYTES: u64 = 256 << 20;
const MAX_NAME_BYTES: usize = 1024;
const MAX_ENTRIES: usize = 1 << 20;
/// A log that breaks off is listed up to its last whole step.
const MEASURING_STEP: u64 = 64 << 10;

/// Whose the logs are, and who else may see them on the history server.
pub struct LogHeader<'a> {
    pub owner: &'a str,
    pub view_acl: Option<&'a str>,
    pub modify_acl: Option<&'a str>,
}

pub struct LogWriter<W> {
    file: Writer<W>,
    container: Option<ContainerId>,
}

impl<W: Write> LogWriter<W> {
    pub fn new(out: W, compression: Compression, header: &LogHeader) -> io::Result<Self> {
        let mut file = Writer::new(out, compression)?;
        file.begin_record(&java_text(VERSION)?)?;
        file.write_all(&1_i32.to_be_bytes())?;
        file.begin_record(&java_text(ACLS)?)?;
        for (access, acl) in [("VIEW_APP", header.view_acl), ("MODIFY_APP", header.modify_acl)] {
            if let Some(acl) = acl {
                // One that is too long for the format admits nobody, which is better than losing the logs.
                file.write_all(&[java_text(access)?, java_text(acl).or_else(|_| java_text(" "))?].concat())?;
            }
        }
        file.begin_record(&java_text(OWNER)?)?;
        file.write_all(&java_text(header.owner)?)?;
        Ok(Self { file, container: None })
    }

    /// Adds the first `length` bytes of `content`. A container's files must come together.
    pub fn add(&mut self, container: ContainerId, name: &str, length: u64, content: impl Read) -> io::Result<()> {
        if self.container.replace(container) != Some(container) {
            self.file.begin_record(&java_text(&container.to_string())?)?;
        }
        self.file.write_all(&[java_text(name)?, java_text(&length.to_string())?].concat())?;
        if io::copy(&mut content.take(length), &mut self.file)? < length {
            return Err(io::Error::other("the file shrank while it was read"));
        }
        Ok(())
    }

    /// The receipt is for the writer's own use: see [`LogReader::receipt`].
    pub fn finish(self, receipt: &[u8]) -> io::Result<W> {
        self.file.finish(RECEIPT, receipt)
    }
}

/// One log file.
#[derive(Clone, Debug)]
pub struct Entry {
    pub container: ContainerId,
    pub name: String,
    pub length: u64,
    start: Mark,
}

pub struct LogReader {
    file: Reader,
    /// Where the last read ended.
    cursor: Option<Block>,
}

impl LogReader {
    pub fn open(source: Arc<dyn RandomAccess>) -> Result<Self, FormatError> {
        Ok(Self { file: Reader::open(source)?, cursor: None })
    }

    /// Every file that can be found, and the first fault that may hide others.
    pub fn entries(&self) -> (Vec<Entry>, Option<FormatError>) {
        let (mut entries, mut fault) = (Vec::new(), None);
        for region in self.file.regions().map_err(|error| fault = Some(error)).unwrap_or_default() {
            let Err(error) = self.file.block(region).and_then(|block| list(block, &mut entries)) else { continue };
            let is_unreachable = error.kind() == io::ErrorKind::Other;
            fault.get_or_insert(error.into());
            if is_unreachable {
                break;
            }
        }
        (entries, fault)
    }

    /// One of this file's entries, from an offset on.
    pub fn read(&mut self, entry: &Entry, from: u64) -> Result<impl Read + use<'_>, FormatError> {
        let mut block = self.file.resume(entry.start, self.cursor.take())?;
        let skipped = block.skip(from.min(entry.length))?;
        Ok(self.cursor.insert(block).take(entry.length - skipped))
    }

    /// What was given to [`LogWriter::finish`]. Stock's files have none.
    pub fn receipt(&self) -> Result<Vec<u8>, FormatError> {
        let mut receipt = Vec::new();
        if let Some(block) = self.file.meta(RECEIPT)? {
            block.take(MAX_RECEIPT_BYTES).read_to_end(&mut receipt)?;
        }
        Ok(receipt)
    }
}

/// A damaged record is reported once those after it have been listed. Stock writes one if a log shrinks under it.
fn list(mut block: Block, entries: &mut Vec<Entry>) -> io::Result<()> {
    let mut outcome = Ok(());
    while let Some(key) = block.next_key()? {
        match list_record(&key, &mut block, entries) {
            Err(error) if error.kind() == io::ErrorKind::Other => return Err(error),
            listed => outcome = outcome.and(listed),
        }
    }
    outcome
}

fn list_record(mut key: &[u8], block: &mut Block, entries: &mut Vec<Entry>) -> io::Result<()> {
    let key = read_java_text(&mut key)?;
    if [VERSION, ACLS, OWNER].contains(&&*key) {
        return Ok(());
    }
    let container = key.parse().map_err(|_| damaged("a record's key is not a container's id"))?;
    while block.has_more()? {
        if entries.len() == MAX_ENTRIES {
            return Err(damaged("it lists more than a million logs"));
        }
        let name = read_java_text(block)?;
        let stated = read_java_text(block)?.parse().map_err(|_| damaged("a log's length is not a number"))?;
        let entry = entries.push_mut(Entry { container, name, length: 0, start: block.mark() });
        while entry.length < stated {
            match block.skip(MEASURING_STEP.min(stated - entry.length))? {
                0 => return Err(damaged("a log is shorter than its stated length")),
                skipped => entry.length += skipped,
            }
        }
    }
    Ok(())
}

fn java_text(text: &str) -> io::Result<Vec<u8>> {
    let bytes = cesu8::to_java_cesu8(text);
    let length = u16::try_from(bytes.len()).map_err(|_| io::Error::other("a name has more than 65,535 bytes"))?;
    Ok([&length.to_be_bytes()[..], &bytes].concat())
}

fn read_java_text(input: &mut impl Read) -> io::Result<String> {
    let mut length = [0; 2];
    input.read_exact(&mut length)?;
    let length = Some(usize::from(u16::from_be_bytes(length))).filter(|length| *length <= MAX_NAME_BYTES);
    let mut bytes = vec![0; length.ok_or_else(|| damaged("a name is too long"))?];
    input.read_exact(&mut bytes)?;
    Ok(cesu8::from_java_cesu8(&bytes).map_err(|_| damaged("a name is not text"))?.into_owned())
}
