//! XML files as trees of elements that know their lines, with XIncludes in place.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use regex_lite::Regex;
use roxmltree::{Document, Node, ParsingOptions};

use crate::text::{MAX_FILE_BYTES, decode, read_bytes};
use crate::value::{Setting, local_path};
use crate::{Finding, Place};

const MAX_NESTING: usize = 64;
const MAX_FILES: usize = 1000;

#[derive(Debug)]
pub(crate) struct Element {
    /// Without its namespace prefix.
    pub name: String,
    /// The element's own text, joined across comments and CDATA sections.
    pub text: String,
    pub children: Vec<Element>,
    pub place: Place,
    attributes: Vec<(String, String)>,
}

impl Element {
    pub fn setting(&self) -> Setting {
        Setting { key: self.name.clone(), text: self.text.clone(), place: Some(self.place.clone()) }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// This element, and those of the same name that includes have put directly inside it.
    pub fn with_included(&self) -> Vec<&Element> {
        let included = self.children.iter().filter(|child| child.name == self.name).flat_map(Self::with_included);
        [self].into_iter().chain(included).collect()
    }

    /// The outermost elements of this name, at any depth.
    pub fn find_all(&self, name: &str) -> Vec<&Element> {
        if self.name == name {
            return vec![self];
        }
        self.children.iter().flat_map(|child| child.find_all(name)).collect()
    }
}

/// Reads the root element of a file. Every file that was looked for is added to `files`, even after an error.
pub(crate) fn read(path: &Path, files: &mut Vec<PathBuf>) -> Result<Element, Finding> {
    let mut loader = Loader::default();
    let root = loader.load(path, 0);
    files.append(&mut loader.sought);
    root
}

#[derive(Default)]
struct Loader {
    sought: Vec<PathBuf>,
    /// The chain of files that are including one another.
    open: Vec<PathBuf>,
    bytes: usize,
}

/// A file being converted.
struct Source<'a> {
    path: &'a Path,
    place: Place,
    line_starts: Vec<usize>,
}

impl Source<'_> {
    fn place_of(&self, node: Node) -> Place {
        self.place_at(node.range().start)
    }

    fn place_at(&self, offset: usize) -> Place {
        self.place.at_line(self.line_starts.partition_point(|&start| start <= offset))
    }
}

impl Loader {
    fn load(&mut self, path: &Path, depth: usize) -> Result<Element, Finding> {
        self.sought.push(path.to_owned());
        let text = read_text(path)?;
        self.bytes += text.len();
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let source = Source { path, place: Place::file(path), line_starts };
        if let Some(offset) = first_too_deep(&text) {
            return Err(too_deep(source.place_at(offset)));
        }
        let options = ParsingOptions { allow_dtd: true, nodes_limit: 4_000_000, ..ParsingOptions::default() };
        let document =
            Document::parse_with_options(&text, options).map_err(|error| not_well_formed(&source, &error))?;
        self.open.push(identity(path));
        let root = self.convert(&source, document.root_element(), depth);
        self.open.pop();
        root
    }

    fn convert(&mut self, source: &Source, node: Node, depth: usize) -> Result<Element, Finding> {
        Ok(Element {
            name: node.tag_name().name().to_owned(),
            text: node.children().filter(Node::is_text).filter_map(|child| child.text()).collect(),
            children: self.children(source, node, depth)?,
            place: source.place_of(node),
            attributes: node.attributes().map(|pair| (pair.name().to_owned(), pair.value().to_owned())).collect(),
        })
    }

    fn children(&mut self, source: &Source, parent: Node, depth: usize) -> Result<Vec<Element>, Finding> {
        if depth >= MAX_NESTING {
            return Err(too_deep(source.place_of(parent)));
        }
        let mut children = Vec::new();
        for node in parent.children().filter(Node::is_element) {
            match node.attribute("href") {
                Some(href) if node.tag_name().name() == "include" => {
                    children.extend(self.include(source, node, href, depth + 1)?);
                }
                _ => children.push(self.convert(source, node, depth + 1)?),
            }
        }
        Ok(children)
    }

    fn include(&mut self, source: &Source, node: Node, href: &str, depth: usize) -> Result<Vec<Element>, Finding> {
        let refuse = |cause: &str| Finding::malformed(source.place_of(node), format!("cannot include {href}: {cause}"));
        let path = source.path.with_file_name("").join(local_path(href).map_err(|cause| refuse(&cause))?);
        if self.sought.len() >= MAX_FILES || self.bytes > MAX_FILE_BYTES {
            return Err(refuse(&format!("includes are limited to {MAX_FILES} files and {} MB", MAX_FILE_BYTES >> 20)));
        }
        if self.open.contains(&identity(&path)) {
            return Err(refuse("the file includes itself"));
        }
        if path.is_file() {
            return Ok(vec![self.load(&path, depth)?]);
        }
        let missing = refuse(&format!("{} is not a file, and there is no fallback", path.display()));
        self.sought.push(path);
        let fallback = node.children().find(|child| child.tag_name().name() == "fallback").ok_or(missing)?;
        self.children(source, fallback, depth)
    }
}

fn too_deep(place: Place) -> Finding {
    Finding::malformed(place, format!("elements and includes nest more than {MAX_NESTING} deep"))
}

/// Finds the first tag that nests too deep. The parser recurses, so it must not get that far.
fn first_too_deep(text: &str) -> Option<usize> {
    const SKIPPED: [(&str, &str); 5] = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>"), ("<!", "!"), ("</", "/")];
    let (mut depth, mut at) = (0_usize, 0);
    while depth <= MAX_NESTING {
        at += text[at..].find('<')?;
        let tag = &text[at..];
        if let Some((opening, closing)) = SKIPPED.iter().find(|(opening, _)| tag.starts_with(opening)) {
            depth = depth.saturating_sub(usize::from(*opening == "</"));
            at += tag.find(closing)? + 1;
        } else {
            let length = tag_length(tag)?;
            depth += usize::from(!tag[..length].ends_with('/'));
            at += length;
        }
    }
    Some(at)
}

/// The offset of the `>` that ends a start tag.
fn tag_length(tag: &str) -> Option<usize> {
    let mut quote = None;
    tag.bytes().position(|byte| {
        match quote {
            None if matches!(byte, b'"' | b'\'') => quote = Some(byte),
            Some(open) if open == byte => quote = None,
            _ => {}
        }
        quote.is_none() && byte == b'>'
    })
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Decodes a file by the XML standard's rules.
pub(crate) fn read_text(path: &Path) -> Result<String, Finding> {
    static DECLARED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*<\?xml\s[^>]*encoding\s*=\s*["']([^"']+)"#).expect("a valid pattern"));
    let bytes = read_bytes(path)?;
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let encoding = match (&bytes[..], DECLARED.captures(&head)) {
        ([b'<', 0, ..], _) => UTF_16LE,
        ([0, b'<', ..], _) => UTF_16BE,
        (_, None) => UTF_8,
        // A declaration that reads as ASCII is not in UTF-16, whatever it says.
        (_, Some(label)) => {
            Encoding::for_label(label[1].as_bytes()).map(Encoding::output_encoding).ok_or_else(|| {
                Finding::malformed(Place::file(path).at_line(1), format!("the encoding `{}` is not known", &label[1]))
            })?
        }
    };
    decode(path, &bytes, encoding).map(without_late_declaration)
}

/// Blanks a declaration that follows a licence comment or an empty line, whose meaning is plain.
fn without_late_declaration(mut text: String) -> String {
    let mut rest = text.trim_start();
    while let Some((_, after)) = rest.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        rest = after.trim_start();
    }
    let start = text.len() - rest.len();
    if let Some(length) = rest.find("?>").filter(|_| start > 0 && rest.starts_with("<?xml ")) {
        let line_ends = "\n".repeat(rest[..length].matches('\n').count());
        text.replace_range(start..start + length + 2, &line_ends);
    }
    text
}

fn not_well_formed(source: &Source, error: &roxmltree::Error) -> Finding {
    use roxmltree::Error::{InvalidChar2, NoRootNode, UnclosedRootNode, UnexpectedEndOfStream};
    let (line, cause) = match error {
        NoRootNode => (1, "the file has no elements".to_owned()),
        UnclosedRootNode | UnexpectedEndOfStream => {
            (source.line_starts.len(), "the file ends before its elements are closed".to_owned())
        }
        InvalidChar2("a quote", 0x80.., at) => {
            (at.row as usize, format!("use straight quotes, not curly ones, at {at}"))
        }
        _ => (error.pos().row as usize, error.to_string()),
    };
    Finding::malformed(source.place.at_line(line), format!("not well-formed XML: {cause}"))
}
