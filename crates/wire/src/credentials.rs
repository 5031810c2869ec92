//! Hadoop's file of tokens and secrets, which a launch context carries to a container.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::proto;
use crate::writable::{put_field, put_number, take_field, take_length};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE: u8 = 0;
const PROTOBUF: u8 = 1;

/// Tokens and secrets by alias.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub tokens: BTreeMap<String, proto::Token>,
    pub secrets: BTreeMap<String, Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialsError {
    #[error("the credentials do not start with `HDTS` and version 0 or 1")]
    Header,
    #[error("the credentials are cut short or damaged")]
    Damaged,
}

impl Credentials {
    /// No bytes mean no credentials. Bytes after the end are ignored, as Spark pads its buffer.
    pub fn decode(bytes: &[u8]) -> Result<Self, CredentialsError> {
        match bytes.strip_prefix(MAGIC) {
            Some([WRITABLE, body @ ..]) => Self::from_writable(body).ok_or(CredentialsError::Damaged),
            Some([PROTOBUF, body @ ..]) => Self::from_protobuf(body).ok_or(CredentialsError::Damaged),
            _ if bytes.is_empty() => Ok(Self::default()),
            _ => Err(CredentialsError::Header),
        }
    }

    /// In version 0, which every Hadoop reads.
    pub fn encode(&self) -> Bytes {
        let mut out = [MAGIC, &[WRITABLE]].concat();
        put_number(&mut out, self.tokens.len() as u64);
        for (alias, proto::Token { identifier, password, kind, service }) in &self.tokens {
            put_fields(&mut out, &[alias.as_bytes(), identifier, password, kind.as_bytes(), service.as_bytes()]);
        }
        put_number(&mut out, self.secrets.len() as u64);
        for (alias, secret) in &self.secrets {
            put_fields(&mut out, &[alias.as_bytes(), secret]);
        }
        out.into()
    }

    pub fn token_of_kind(&self, kind: &str) -> Option<&proto::Token> {
        self.tokens.values().find(|token| token.kind == kind)
    }

    fn from_writable(mut body: &[u8]) -> Option<Self> {
        let body = &mut body;
        let mut credentials = Self::default();
        for _ in 0..take_length(body)? {
            let alias = take_text(body)?;
            let (identifier, password) = (take_bytes(body)?, take_bytes(body)?);
            let token = proto::Token { identifier, password, kind: take_text(body)?, service: take_text(body)? };
            credentials.tokens.insert(alias, token);
        }
        for _ in 0..take_length(body)? {
            credentials.secrets.insert(take_text(body)?, take_bytes(body)?);
        }
        Some(credentials)
    }

    fn from_protobuf(body: &[u8]) -> Option<Self> {
        let proto::Credentials { tokens, secrets } = Message::decode_length_delimited(body).ok()?;
        Some(Self {
            tokens: tokens.into_iter().map(|entry| Some((entry.alias, entry.token?))).collect::<Option<_>>()?,
            secrets: secrets.into_iter().map(|entry| Some((entry.alias, entry.secret?))).collect::<Option<_>>()?,
        })
    }
}

fn put_fields(out: &mut Vec<u8>, fields: &[&[u8]]) {
    fields.iter().for_each(|field| put_field(out, field));
}

fn take_bytes(input: &mut &[u8]) -> Option<Bytes> {
    take_field(input).map(Bytes::copy_from_slice)
}

fn take_text(input: &mut &[u8]) -> Option<String> {
    String::from_utf8(take_bytes(input)?.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Credentials {
        let token = proto::Token { identifier: vec![7; 300].into(), kind: "KIND".into(), ..Default::default() };
        Credentials { tokens: [("a".into(), token)].into(), secrets: [("b".into(), vec![9; 128].into())].into() }
    }

    #[test]
    fn long_fields_use_hadoops_varint() {
        assert_eq!(sample().encode()[..11], *b"HDTS\x00\x01\x01a\x8e\x01\x2c");
    }

    #[test]
    fn padding_is_ignored_and_a_cut_is_not() {
        let bytes = sample().encode();
        assert!(Credentials::decode(&[&bytes[..], &[0; 40]].concat()) == Ok(sample()));
        assert!((1..bytes.len()).all(|length| Credentials::decode(&bytes[..length]).is_err()));
    }

    #[test]
    fn version_one_is_protobuf() {
        let entry = proto::CredentialsEntry { alias: "b".into(), token: None, secret: Some("s".into()) };
        let body = proto::Credentials { tokens: vec![], secrets: vec![entry] }.encode_length_delimited_to_vec();
        let credentials = Credentials::decode(&[b"HDTS\x01", &body[..], &[0; 9]].concat()).unwrap();
        assert_eq!(credentials.secrets["b"], "s");
    }
}
