//! A request's body, in JSON or XML. YARN's clients write numbers as text and a list of one without brackets.

use std::str::FromStr;

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use serde_json::{Map, Value};

use crate::error::{Answer, Failure};

const MAX_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 128;

pub struct Input(Value);

/// A part of the body, which may be missing.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    name: &'a str,
    value: &'a Value,
}

impl<State: Sync> FromRequest<State> for Input {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &State) -> Answer<Self> {
        let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let is_xml = kind.contains("/xml");
        if !is_xml && !kind.contains("/json") {
            let message = "the Content-Type must be application/json or application/xml";
            return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let cut = |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is longer than 1 MiB, or was cut short");
        let body = axum::body::to_bytes(request.into_body(), MAX_BYTES).await.map_err(cut)?;
        let text = str::from_utf8(&body).map_err(|_| Failure::bad_request("the body is not UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}');
        let value = if is_xml { from_xml(text) } else { serde_json::from_str(text).map_err(|error| error.to_string()) };
        value.map(Self).map_err(|cause| Failure::bad_request(format_args!("the body cannot be read: {cause}")))
    }
}

impl Input {
    /// The body's fields, whether or not JSON wraps them in `wrapper`.
    pub fn fields<'a>(&'a self, wrapper: &'a str) -> Field<'a> {
        Field { name: wrapper, value: self.0.get(wrapper).filter(|inner| inner.is_object()).unwrap_or(&self.0) }
    }
}

impl<'a> Field<'a> {
    pub fn get(self, name: &'a str) -> Self {
        Self { name, value: &self.value[name] }
    }

    pub fn is_present(self) -> bool {
        !self.value.is_null()
    }

    pub fn each(self) -> impl Iterator<Item = Self> {
        let values = self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        values.iter().map(move |value| Self { value, ..self }).filter(|field| field.is_present())
    }

    pub fn texts(self) -> Answer<Vec<String>> {
        self.each().map(Self::required).collect()
    }

    /// The keys and values of one of Java's maps.
    pub fn entries(self) -> Answer<Vec<(String, Self)>> {
        if self.value.is_array() || self.value.as_object().is_some_and(|map| map.keys().any(|key| key != "entry")) {
            return Err(self.fault(r#"must have the form {"entry": [{"key": ..., "value": ...}]}"#));
        }
        self.get("entry").each().map(|entry| Ok((entry.get("key").required()?, entry.get("value")))).collect()
    }

    pub fn optional<T: FromStr>(self) -> Answer<Option<T>> {
        let text = match self.value {
            Value::Null => return Ok(None),
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => self.value.to_string(),
            Value::Array(_) | Value::Object(_) => return Err(self.fault("must be a single value")),
        };
        let parsed = text.parse().or_else(|_| text.trim().parse());
        parsed.map(Some).map_err(|_| self.fault(&format!("cannot be `{text:.100}`")))
    }

    pub fn required<T: FromStr>(self) -> Answer<T> {
        self.optional()?.ok_or_else(|| self.fault("is missing"))
    }

    /// What the text stands for, among `choices`.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Answer<T> {
        let text: String = self.required()?;
        choices.iter().find(|(name, _)| *name == text.trim()).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.fault(&format!("cannot be `{text:.100}`, only {}", names.join(" or ")))
        })
    }

    pub fn fault(self, what: &str) -> Failure {
        Failure::bad_request(format_args!("the field {} {what}", self.name))
    }
}

fn from_xml(text: &str) -> Result<Value, String> {
    if nests_deeply(text) {
        return Err(format!("it has more than {MAX_NESTING} nested or empty elements"));
    }
    roxmltree::Document::parse(text).map(|document| element(document.root_element())).map_err(|error| error.to_string())
}

/// The parser recurses, so this is settled before it runs.
fn nests_deeply(mut text: &str) -> bool {
    let mut depth = 0_usize;
    while let Some((_, tag)) = text.split_once('<') {
        let opaque = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
        let inside = opaque.iter().find_map(|(start, end)| Some((tag.strip_prefix(start)?, *end)));
        text = inside.map_or(tag, |(rest, end)| rest.split_once(end).map_or("", |(_, after)| after));
        if inside.is_none() {
            depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + 1 };
        }
        if depth > MAX_NESTING {
            return true;
        }
    }
    false
}

fn element(node: roxmltree::Node) -> Value {
    let mut fields = Map::new();
    for child in node.children().filter(roxmltree::Node::is_element) {
        match (fields.entry(child.tag_name().name()).or_insert(Value::Null), element(child)) {
            (slot @ Value::Null, value) => *slot = value,
            (Value::Array(values), value) => values.push(value),
            (slot, value) => *slot = vec![slot.take(), value].into(),
        }
    }
    let texts = node.children().filter(roxmltree::Node::is_text).filter_map(|text| text.text());
    if fields.is_empty() { texts.collect::<String>().into() } else { fields.into() }
}
