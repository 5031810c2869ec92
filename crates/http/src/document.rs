//! One description of an answer, written as JSON or as XML in the shapes that YARN's clients know.

use std::convert::Infallible;
use std::fmt::{Display, Write};

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt, stream};
use tokio::task::yield_now;

/// A long listing is written this many bytes at a time, as its reader takes them.
const CHUNK: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Xml,
}

impl Format {
    pub fn accepted(headers: &HeaderMap) -> Self {
        let accepts =
            |kind| headers.get_all(ACCEPT).iter().any(|list| list.to_str().is_ok_and(|list| list.contains(kind)));
        if accepts("/xml") && !accepts("/json") { Self::Xml } else { Self::Json }
    }

    /// `{"root": {...}}`, or `<root>...</root>`.
    pub fn named(self, root: &str, fill: impl FnOnce(&mut Document)) -> Response {
        let mut document = Document::begin(self);
        document.object(root, fill);
        self.respond(document.end())
    }

    /// `{...}`, or `<root>...</root>`.
    pub fn bare(self, root: &str, fill: impl FnOnce(&mut Document)) -> Response {
        if self == Self::Xml {
            return self.named(root, fill);
        }
        let mut document = Document::begin(self);
        fill(&mut document);
        self.respond(document.end())
    }

    /// [`Self::named`] around one list, which is never held in memory whole.
    pub fn listing<T: Send + 'static>(
        self,
        [root, name]: [&'static str; 2],
        entries: impl Iterator<Item = T> + Send + 'static,
        fill: impl Fn(&mut Document, T) + Send + 'static,
    ) -> Response {
        let (mut document, mut entries) = (Document::begin(self), entries.peekable());
        if entries.peek().is_none() {
            return self.named(root, |_| {});
        }
        document.open(Some(root), '{');
        document.open_list(name);
        let mut unfinished = Some(document);
        let chunks = std::iter::from_fn(move || {
            let mut document = unfinished.take()?;
            while document.text.len() < CHUNK {
                let Some(entry) = entries.next() else {
                    document.close_list();
                    document.close(root, '}');
                    return Some(document.end());
                };
                document.entry(name, |document| fill(document, entry));
            }
            Some(std::mem::take(&mut unfinished.insert(document).text))
        });
        // The daemon's other tasks get a turn after each chunk.
        let after_a_yield = |chunk| yield_now().map(|()| Ok::<_, Infallible>(chunk));
        self.respond(Body::from_stream(stream::iter(chunks).then(after_a_yield)))
    }

    fn respond(self, body: impl Into<Body>) -> Response {
        let kind = match self {
            Self::Json => "application/json;charset=utf-8",
            Self::Xml => "application/xml;charset=utf-8",
        };
        ([(CONTENT_TYPE, HeaderValue::from_static(kind))], body.into()).into_response()
    }
}

/// A number or a flag.
pub trait Plain: Copy {
    fn write(self, text: &mut String);
}

macro_rules! plain {
    ($($kind:ty),*) => {$(
        impl Plain for $kind {
            fn write(self, text: &mut String) {
                let _ = write!(text, "{self}");
            }
        }
    )*};
}
plain!(bool, i32, i64, u32, u64, usize);

/// With the digits of Java's `float`.
impl Plain for f64 {
    fn write(self, text: &mut String) {
        let _ = write!(text, "{:?}", Some(self as f32).filter(|value| value.is_finite()).unwrap_or(0.0));
    }
}

pub struct Document {
    format: Format,
    text: String,
    needs_comma: bool,
}

impl Document {
    fn begin(format: Format) -> Self {
        let text = if format == Format::Json { "{" } else { r#"<?xml version="1.0" encoding="UTF-8"?>"# };
        Self { format, text: text.to_owned(), needs_comma: false }
    }

    fn end(mut self) -> String {
        self.text.extend((self.format == Format::Json).then_some('}'));
        self.text
    }

    pub fn plain(&mut self, name: &str, value: impl Plain) -> &mut Self {
        self.introduce(Some(name));
        value.write(&mut self.text);
        self.conclude(name)
    }

    pub fn text(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.introduce(Some(name));
        self.escape(&value.to_string());
        self.conclude(name)
    }

    /// As in YARN, what is missing is left out.
    pub fn text_if(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.text(name, value),
            None => self,
        }
    }

    pub fn object(&mut self, name: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.open(Some(name), '{');
        fill(self);
        self.close(name, '}')
    }

    /// Names the Java subclass that an object stands for. It must come first in its object.
    pub fn subclass(&mut self, class: &str) -> &mut Self {
        if self.format == Format::Json {
            return self.text("type", class);
        }
        self.text.pop();
        let _ = write!(self.text, r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="{class}">"#);
        self
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        entries: impl IntoIterator<Item = T>,
        fill: impl Fn(&mut Self, T),
    ) -> &mut Self {
        self.repeat(name, entries, |document, entry| document.entry(name, |document| fill(document, entry)))
    }

    pub fn texts(&mut self, name: &str, entries: impl IntoIterator<Item: Display>) -> &mut Self {
        self.repeat(name, entries, |document, entry| {
            document.introduce(document.name_in_list(name));
            document.escape(&entry.to_string());
            document.conclude(name);
        })
    }

    /// As in YARN, an empty list is left out.
    fn repeat<T>(
        &mut self,
        name: &str,
        entries: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) -> &mut Self {
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_some() {
            self.open_list(name);
            entries.for_each(|entry| write(self, entry));
            self.close_list();
        }
        self
    }

    fn entry(&mut self, name: &str, fill: impl FnOnce(&mut Self)) {
        self.open(self.name_in_list(name), '{');
        fill(self);
        self.close(name, '}');
    }

    /// JSON names a list once, and XML each of its entries.
    fn name_in_list<'a>(&self, name: &'a str) -> Option<&'a str> {
        (self.format == Format::Xml).then_some(name)
    }

    fn open_list(&mut self, name: &str) {
        if self.format == Format::Json {
            self.open(Some(name), '[');
        }
    }

    fn close_list(&mut self) {
        if self.format == Format::Json {
            self.close("", ']');
        }
    }

    fn open(&mut self, name: Option<&str>, bracket: char) {
        self.introduce(name);
        self.text.extend((self.format == Format::Json).then_some(bracket));
    }

    fn close(&mut self, name: &str, bracket: char) -> &mut Self {
        self.text.extend((self.format == Format::Json).then_some(bracket));
        self.conclude(name)
    }

    /// Names come from the daemons' code, so they need no escaping.
    fn introduce(&mut self, name: Option<&str>) {
        let (before, after) = if self.format == Format::Json { ("\"", "\":") } else { ("<", ">") };
        self.text.extend(std::mem::take(&mut self.needs_comma).then_some(','));
        self.text.extend(name.into_iter().flat_map(|name| [before, name, after]));
    }

    fn conclude(&mut self, name: &str) -> &mut Self {
        match self.format {
            Format::Json => self.needs_comma = true,
            Format::Xml => self.text.extend(["</", name, ">"]),
        }
        self
    }

    fn escape(&mut self, value: &str) {
        if self.format == Format::Json {
            return self.text.push_str(&serde_json::to_string(value).unwrap_or_default());
        }
        for character in value.chars() {
            match character {
                '<' => self.text.push_str("&lt;"),
                '>' => self.text.push_str("&gt;"),
                '&' => self.text.push_str("&amp;"),
                '\r' => self.text.push_str("&#13;"),
                '\t' | '\n' => self.text.push(character),
                // XML has no way to write these.
                '\0'..' ' | '\u{fffe}' | '\u{ffff}' => self.text.push(char::REPLACEMENT_CHARACTER),
                _ => self.text.push(character),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn listing(format: Format, names: Vec<String>) -> String {
        let response = format.listing(["apps", "app"], names.into_iter(), |app, name| {
            app.text("name", name).texts("tag", ["a", "b"]).plain("progress", f64::NAN);
        });
        String::from_utf8(axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
    }

    #[tokio::test]
    async fn a_listing_of_many_chunks_is_well_formed_whatever_its_text() {
        let names = vec!["\"</name>&\u{1b}\r\n".to_owned(); 5000];
        let json: serde_json::Value = serde_json::from_str(&listing(Format::Json, names.clone()).await).unwrap();
        let last = serde_json::json!({"name": names[0], "tag": ["a", "b"], "progress": 0.0});
        assert_eq!(json["apps"]["app"][4999], last);

        let xml = listing(Format::Xml, names).await;
        let xml = roxmltree::Document::parse(&xml).unwrap();
        let read: Vec<_> = xml.descendants().filter(|node| node.has_tag_name("name")).map(|node| node.text()).collect();
        assert_eq!(read, vec![Some("\"</name>&\u{fffd}\r\n"); 5000]);
    }

    #[tokio::test]
    async fn an_empty_list_is_left_out() {
        assert_eq!(listing(Format::Json, Vec::new()).await, r#"{"apps":{}}"#);
    }
}
