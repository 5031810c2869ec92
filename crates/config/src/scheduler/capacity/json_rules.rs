//! Queue mappings in the JSON format.

use encoding_rs::UTF_8;
use heddle_model::policy::{Fallback, MappingAction, Matcher};
use serde::Deserialize;

use super::keys;
use super::rule::{Rule, path};
use crate::reader::Reader;
use crate::value::{self, Parsed, Setting};
use crate::{Finding, Place, text};

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    rules: Vec<JsonRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonRule {
    r#type: Subject,
    matches: String,
    policy: Target,
    parent_queue: Option<String>,
    fallback_result: Option<FallbackResult>,
    /// A boolean, or one in quotes.
    create: Option<serde_json::Value>,
    value: Option<String>,
    custom_placement: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Subject {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Target {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum FallbackResult {
    Skip,
    Reject,
    PlaceDefault,
}

pub(super) fn read(reader: &mut Reader) -> Option<(Setting, Vec<Rule>)> {
    let (inline, file) = (reader.setting(keys::MAPPING_JSON), reader.file(keys::MAPPING_JSON_FILE));
    let setting = match (inline, file) {
        (Some(inline), _) => inline,
        (None, Some(file)) => {
            let text = reader.keep(text::read_bytes(&file).and_then(|bytes| text::decode(&file, &bytes, UTF_8)))?;
            Setting { key: keys::MAPPING_JSON_FILE.name.to_string(), text, place: Some(Place::file(&file).at_line(1)) }
        }
        (None, None) => {
            reader.warn(keys::MAPPING_FORMAT, "there are no mappings, as no JSON is given");
            return None;
        }
    };
    let rules = reader.keep(parse(&setting))?;
    Some((setting, rules))
}

fn parse(setting: &Setting) -> Result<Vec<Rule>, Finding> {
    let document: Document = serde_json::from_str(&setting.text).map_err(|error| {
        let line_of = |place: &Place| place.at_line(place.line.unwrap_or(1) + error.line().saturating_sub(1));
        Finding { place: setting.place.as_ref().map(line_of), ..setting.error(format!("bad JSON rules: {error}")) }
    })?;
    let rule = |(number, rule): (usize, &JsonRule)| {
        rule.convert().map_err(|cause| setting.error(format!("rule {number}: {cause}")))
    };
    (1..).zip(&document.rules).map(rule).collect()
}

impl JsonRule {
    fn convert(&self) -> Parsed<Rule> {
        let when = match (&self.r#type, self.matches.as_str()) {
            (_, "") => return Err("`matches` is empty".to_owned()),
            (Subject::Group, "*") => return Err("`*` cannot match groups; use the type `user`".to_owned()),
            (Subject::User, "*" | "%user") | (Subject::Application, "%application") => Matcher::Always,
            (Subject::User, user) => Matcher::User(user.into()),
            (Subject::Group, group) => Matcher::Group(group.into()),
            (Subject::Application, name) => Matcher::ApplicationName(name.into()),
        };
        Ok((when, self.action()?))
    }

    fn action(&self) -> Parsed<MappingAction> {
        let create = self.create.as_ref().map_or(Ok(true), |flag| value::flag(flag.to_string().trim_matches('"')))?;
        let under_parent =
            |end: &str| self.parent_queue.as_ref().map_or(end.to_owned(), |parent| format!("{parent}.{end}"));
        let (queue, create) = match self.policy {
            Target::Reject => return Ok(MappingAction::Reject),
            Target::SetDefaultQueue => {
                let queue = self.value.as_ref().ok_or("setDefaultQueue needs a `value`")?;
                return Ok(MappingAction::SetDefault { path: path(queue, false)? });
            }
            Target::DefaultQueue => ("%default".to_owned(), false),
            Target::Specified => ("%specified".to_owned(), create),
            Target::Custom => (self.custom_placement.clone().ok_or("custom needs a `customPlacement`")?, create),
            Target::User => (under_parent("%user"), create),
            Target::PrimaryGroup => (under_parent("%primary_group"), create),
            Target::SecondaryGroup => (under_parent("%secondary_group"), create),
            Target::PrimaryGroupUser => (under_parent("%primary_group.%user"), create),
            Target::SecondaryGroupUser => (under_parent("%secondary_group.%user"), create),
            Target::ApplicationName => (under_parent("%application"), create),
        };
        let otherwise = match self.fallback_result {
            None | Some(FallbackResult::Skip) => Fallback::NextRule,
            Some(FallbackResult::Reject) => Fallback::Reject,
            Some(FallbackResult::PlaceDefault) => Fallback::DefaultQueue,
        };
        Ok(MappingAction::Place { path: path(&queue, create)?, otherwise })
    }
}
