//! The ids and amounts of reports, as text. One that is missing or malformed is empty.

use std::fmt::Display;

use heddle_model::{ApplicationId, AttemptId, ContainerId};
use heddle_wire::proto;
use serde_json::{Value, json};

fn text<Id: TryFrom<Sent> + Display, Sent>(sent: Option<Sent>) -> String {
    sent.and_then(|sent| Id::try_from(sent).ok()).map(|id| id.to_string()).unwrap_or_default()
}

pub fn application_id(id: Option<proto::ApplicationId>) -> String {
    text::<ApplicationId, _>(id)
}

pub fn attempt_id(id: Option<proto::AttemptId>) -> String {
    text::<AttemptId, _>(id)
}

pub fn container_id(id: Option<proto::ContainerId>) -> String {
    text::<ContainerId, _>(id)
}

/// Stock gives the port -1 to an excluded host that it has never seen.
pub fn node_id(id: &Option<proto::NodeId>) -> String {
    id.as_ref().map(|id| format!("{}:{}", id.host(), id.port())).unwrap_or_default()
}

/// YARN's `N/A` is nothing.
pub fn known(text: &str) -> String {
    if text == "N/A" { String::new() } else { text.to_owned() }
}

pub fn counted<Count: Display + PartialEq + From<u8>>(count: Count, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1.into() { "" } else { "s" })
}

pub fn amounts(resource: Option<&proto::Resource>) -> String {
    let Some(resource) = resource else { return String::new() };
    let declared = declared(resource).map(|entry| format!(", {}{} {}", entry.value(), entry.units(), entry.key));
    format!("{} MB, {}{}", resource.memory(), counted(resource.virtual_cores(), "vcore"), declared.collect::<String>())
}

pub fn amounts_json(resource: Option<&proto::Resource>) -> Value {
    let Some(resource) = resource else { return Value::Null };
    let mut amounts = json!({"memory-mb": resource.memory(), "vcores": resource.virtual_cores()});
    declared(resource).for_each(|entry| amounts[&entry.key] = entry.value().into());
    amounts
}

/// The resources besides memory and vcores of which there are any.
pub fn declared(resource: &proto::Resource) -> impl Iterator<Item = &proto::ResourceInformation> {
    resource.resource_value_map.iter().filter(|entry| entry.value() != 0 && !is_built_in(&entry.key))
}

pub fn is_built_in(resource: &str) -> bool {
    matches!(resource, "memory-mb" | "vcores")
}
