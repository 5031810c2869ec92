//! A configuration directory for one test.

use std::path::PathBuf;

use heddle_config::{Checked, ConfigError, Configuration, Environment, Finding, SchedulerSettings};
use heddle_model::policy::{Mapping, MappingAction, PathPart, Policy, QueuePolicy};
use heddle_testkit::write_file;
use tempfile::TempDir;

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A `yarn-site.xml` from `key=value` lines.
    pub fn yarn(lines: &str) -> Self {
        Self::new().file("yarn-site.xml", properties("", lines))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        write_file(&self.path(name), content);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn load_with(&self, variables: &[(&str, &str)]) -> Result<Configuration, ConfigError> {
        let variables = [("HOME", "/home/ann")].iter().chain(variables).copied();
        Configuration::load_in(self.0.path(), Environment::from_variables(variables))
    }

    pub fn conf(&self) -> Configuration {
        self.load_with(&[]).unwrap()
    }

    pub fn scheduler(&self) -> Result<Checked<SchedulerSettings>, ConfigError> {
        SchedulerSettings::read(&self.conf())
    }

    /// The policy, which must come without warnings.
    pub fn policy(&self) -> Policy {
        let checked = self.scheduler().unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(checked.warnings, []);
        checked.value.policy
    }

    /// The policy, which must come with just this warning.
    pub fn policy_despite(&self, warning: &str) -> Policy {
        let checked = self.scheduler().unwrap_or_else(|error| panic!("{error}"));
        assert_only(&checked.warnings, warning);
        checked.value.policy
    }
}

/// A site file in which line N of `lines` is on line N.
pub fn properties(prefix: &str, lines: &str) -> String {
    let property = |line: &str| match line.trim_start().split_once('=') {
        Some((key, value)) => format!("<property><name>{prefix}{key}</name><value>{value}</value></property>\n"),
        None => "\n".to_owned(),
    };
    format!("<configuration>{}</configuration>", lines.lines().map(property).collect::<String>())
}

#[track_caller]
pub fn assert_only(findings: &[Finding], expected: &str) {
    let shown: Vec<String> = findings.iter().map(Finding::to_string).collect();
    assert!(shown.len() == 1 && shown[0].contains(expected), "expected only `{expected}` in {shown:#?}");
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, ConfigError>, expected: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("accepted, instead of `{expected}`"));
    assert_only(&error.errors().cloned().collect::<Vec<_>>(), expected);
}

/// The queue at a path below root.
pub fn queue<'a>(policy: &'a Policy, path: &str) -> &'a QueuePolicy {
    let child = |queue: &'a QueuePolicy, name| queue.children().iter().find(|child| &*child.name == name).unwrap();
    path.split('.').fold(&policy.root, child)
}

/// Each mapping in a line. `+` marks a part that may be created.
pub fn mappings(policy: &Policy) -> Vec<String> {
    let describe = |Mapping { when, action, .. }: &Mapping| {
        let (path, otherwise) = match action {
            MappingAction::Reject => return format!("{when:?}: reject"),
            MappingAction::Place { path, otherwise } => (path, format!("else {otherwise:?}")),
            MappingAction::SetDefault { path } => (path, "is the default".to_owned()),
        };
        let parts = path.iter().map(|segment| {
            let name = if let PathPart::Literal(name) = &segment.part {
                name.to_string()
            } else {
                format!("{:?}", segment.part)
            };
            name + if segment.create { "+" } else { "" }
        });
        format!("{when:?}: {} {otherwise}", parts.collect::<Vec<_>>().join("/"))
    };
    policy.mappings.iter().map(describe).collect()
}
