//! Figures for monitoring, each declared once and served to Prometheus and as a JMX bean's attribute.

use std::fmt::Write;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use crate::call::Call;
use crate::error::{Answer, Failure};

/// The attribute of the bean, the name for Prometheus, its help, and how to read it. A counter's name ends in
/// `_total`. A figure that one side lacks has an empty name there.
pub struct Figure<T>(pub &'static str, pub &'static str, pub &'static str, pub fn(&T) -> i64);

/// Prometheus's text format.
#[derive(Default)]
pub struct Exposition(String);

impl Exposition {
    /// Each source comes with its labels, from [`label`].
    pub fn add<T>(&mut self, figures: &[Figure<T>], sources: &[(String, T)]) {
        for Figure(_, name, help, read) in figures.iter().filter(|figure| !figure.1.is_empty()) {
            self.family(name, help, sources.iter().map(|(labels, source)| (labels.clone(), read(source))));
        }
    }

    pub fn family(&mut self, name: &str, help: &str, values: impl Iterator<Item = (String, i64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP heddle_{name} {help}\n# TYPE heddle_{name} {kind}");
        for (labels, value) in values {
            let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
            let _ = writeln!(self.0, "heddle_{name}{open}{labels}{close} {value}");
        }
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

pub fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

pub fn bytes_of(megabytes: i64) -> i64 {
    megabytes.saturating_mul(1 << 20)
}

/// The beans that a request's `qry` selects.
pub struct Beans<'a> {
    pattern: &'a str,
    service: &'static str,
    host: &'a str,
    selected: Vec<Bean>,
}

impl<'a> Beans<'a> {
    pub fn new(call: &'a Call, service: &'static str, host: &'a str) -> Answer<Self> {
        let pattern = call.query.get("qry").unwrap_or("*:*");
        if !pattern.contains(':') || call.query.get("get").is_some() {
            return Err(Failure::bad_request("select beans with a qry such as Hadoop:service=*,name=ClusterMetrics"));
        }
        Ok(Self { pattern, service, host, selected: Vec::new() })
    }

    /// The bean to fill in, if it is wanted.
    pub fn add(&mut self, kind: &str) -> Option<&mut Bean> {
        let name = format!("Hadoop:service={},name={kind}", self.service);
        selects(self.pattern, &name).then(|| {
            let bean = self.selected.push_mut(Bean::default());
            bean.set("name", name).set("modelerType", kind).set("tag.Context", "yarn").set("tag.Hostname", self.host)
        })
    }
}

#[derive(Default, serde::Serialize)]
pub struct Bean(Map<String, Value>);

impl Bean {
    pub fn set(&mut self, attribute: &str, value: impl Into<Value>) -> &mut Self {
        self.0.insert(attribute.to_owned(), value.into());
        self
    }

    pub fn figures<T>(&mut self, figures: &[Figure<T>], source: &T) {
        for Figure(attribute, .., read) in figures.iter().filter(|figure| !figure.0.is_empty()) {
            self.set(attribute, read(source));
        }
    }
}

impl IntoResponse for Beans<'_> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json;charset=utf-8")], format!("{:#}", json!({"beans": self.selected})))
            .into_response()
    }
}

/// JMX's patterns: properties match in any order, and all must be listed unless one is `*`.
fn selects(pattern: &str, name: &str) -> bool {
    let Some(((domain_pattern, wanted), (domain, properties))) = pattern.split_once(':').zip(name.split_once(':'))
    else {
        return false;
    };
    let is_open = wanted.split(',').any(|property| property == "*");
    glob(domain_pattern, domain)
        && wanted.split(',').all(|pattern| properties.split(',').any(|property| glob(pattern, property)))
        && (is_open || wanted.split(',').count() == properties.split(',').count())
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::selects;

    #[test]
    fn a_query_selects_as_jmx_does() {
        let name = "Hadoop:service=ResourceManager,name=QueueMetrics,q0=root";
        for pattern in ["*:*", "Hadoop:name=Queue*,*", "Hadoop:q0=root,service=*,name=QueueMetrics"] {
            assert!(selects(pattern, name), "{pattern}");
        }
        for pattern in ["java.lang:*", "Hadoop:service=ResourceManager,name=QueueMetrics", "Hadoop:q1=*,*"] {
            assert!(!selects(pattern, name), "{pattern}");
        }
    }
}
