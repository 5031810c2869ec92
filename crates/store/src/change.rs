//! What a store holds, and how that is changed.

use std::collections::BTreeMap;

use bytes::Bytes;

const MAX_KEY_BYTES: usize = 200;

pub type Entries = BTreeMap<String, Bytes>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Up to 200 letters, digits and characters of `_./-`. The first is not a dot.
    pub key: String,
    /// `None` deletes the key, if it is there.
    pub value: Option<Bytes>,
}

impl Change {
    pub fn put(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    pub fn delete(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None }
    }

    pub(crate) fn has_valid_key(&self) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_./-".contains(&byte);
        (1..=MAX_KEY_BYTES).contains(&self.key.len()) && !self.key.starts_with('.') && self.key.bytes().all(is_plain)
    }
}
