//! What a fetcher asks for, and the reasons to refuse it.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use heddle_config::ShuffleDialect;
use heddle_model::ApplicationId;
use percent_encoding::percent_decode_str;

use crate::error::{Cause, OutputError};

pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 32;
/// Linux's limit on a file's name.
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("this is not an HTTP request: {0}")]
    Malformed(#[from] httparse::Error),
    #[error("a request may have at most {MAX_HEAD_BYTES} bytes")]
    TooLong,
    #[error("only GET is served, and without a body")]
    Method,
    #[error("a request needs the headers `name: mapreduce` and `version: 1.0.0`")]
    Version,
    #[error("the parameter `{0}` is missing, repeated or malformed")]
    Parameter(&'static str),
    #[error("this node has no secret for {0}: it has ended, or none of its containers here named this service")]
    UnknownJob(ApplicationId),
    #[error("the UrlHash header is missing or wrong")]
    Hash,
    #[error("this node is serving as many fetchers as it may")]
    Busy,
    #[error(transparent)]
    Output(#[from] OutputError),
}

impl Refusal {
    /// Whether the fetcher should just try again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Busy | Self::Output(OutputError { cause: Cause::NoMemory, .. }))
    }

    pub fn status(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::TooLong | Self::Version | Self::Parameter(_) => "400 Bad Request",
            Self::UnknownJob(_) | Self::Hash => "401 Unauthorized",
            Self::Method => "405 Method Not Allowed",
            _ if self.is_transient() => "429 Too Many Requests",
            _ => "500 Internal Server Error",
        }
    }
}

pub(crate) enum Action<'a> {
    Fetch {
        maps: Vec<&'a str>,
        partitions: RangeInclusive<usize>,
    },
    DeleteDag(u32),
    /// Deletes the outputs of these task attempts, or of a vertex: those whose names go on from one with a `_`.
    DeleteOutputs(Vec<String>),
}

pub(crate) struct Request<'a> {
    /// The path and the query as sent, which is what the hash covers.
    pub target: &'a str,
    pub hash: &'a [u8],
    /// How much of the input this request took.
    pub length: usize,
    parameters: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Request<'a> {
    /// `None` until all of the request has arrived.
    pub fn parse(input: &'a [u8]) -> Result<Option<Self>, Refusal> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(input)? else {
            return if input.len() < MAX_HEAD_BYTES { Ok(None) } else { Err(Refusal::TooLong) };
        };
        let header = |name: &str| Some(head.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.value);
        let has_body = header("Transfer-Encoding").or(header("Content-Length")).is_some_and(|value| value != b"0");
        if head.method != Some("GET") || has_body {
            return Err(Refusal::Method);
        }
        if header("name") != Some(b"mapreduce") || header("version") != Some(b"1.0.0") {
            return Err(Refusal::Version);
        }
        let target = head.path.unwrap_or_default();
        let pairs = target.split_once('?').unwrap_or_default().1.split('&').filter_map(|pair| pair.split_once('='));
        let parameters = pairs.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy())).collect();
        Ok(Some(Self { target, hash: header("UrlHash").unwrap_or_default(), length, parameters }))
    }

    pub fn application(&self) -> Result<ApplicationId, Refusal> {
        self.one("job", |job| format!("application_{}", job.strip_prefix("job_")?).parse().ok())
    }

    /// Only Tez's own service keeps each DAG's outputs apart.
    pub fn dag(&self, dialect: ShuffleDialect) -> Result<Option<u32>, Refusal> {
        (dialect == ShuffleDialect::Tez).then(|| self.one("dag", |dag| dag.parse().ok())).transpose()
    }

    pub fn asks_to_keep_alive(&self) -> bool {
        self.all("keepAlive").any(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn action(&self, dag: Option<u32>) -> Result<Action<'_>, Refusal> {
        let deletes = |what| self.all(what).any(|action| action == "delete");
        Ok(match dag {
            Some(dag) if deletes("dagAction") => Action::DeleteDag(dag),
            Some(dag) if deletes("vertexAction") => {
                let ApplicationId { cluster_timestamp, sequence } = self.application()?;
                let vertex: u32 = self.one("vertex", |vertex| vertex.parse().ok())?;
                Action::DeleteOutputs(vec![format!("attempt_{cluster_timestamp}_{sequence:04}_{dag}_{vertex:02}")])
            }
            Some(_) if deletes("taskAttemptAction") => {
                Action::DeleteOutputs(self.maps()?.into_iter().map(String::from).collect())
            }
            _ => {
                let partitions = self.one("reduce", |text| {
                    let (first, last) = text.split_once('-').filter(|_| dag.is_some()).unwrap_or((text, text));
                    Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
                })?;
                Action::Fetch { maps: self.maps()?, partitions }
            }
        })
    }

    /// Each can only be the name of a directory's child.
    fn maps(&self) -> Result<Vec<&str>, Refusal> {
        let is_name = |id: &&str| {
            let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.'));
            is_plain && (1..=MAX_NAME_BYTES).contains(&id.len()) && !id.starts_with('.')
        };
        let maps: Vec<_> = self.all("map").flat_map(|list| list.split(',')).collect();
        if maps.is_empty() || !maps.iter().all(is_name) { Err(Refusal::Parameter("map")) } else { Ok(maps) }
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter(move |(key, _)| *key == name).map(|(_, value)| &**value)
    }

    fn one<T>(&self, name: &'static str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Refusal> {
        let mut values = self.all(name);
        values.next().filter(|_| values.next().is_none()).and_then(parse).ok_or(Refusal::Parameter(name))
    }
}
