//! What both formats of queue mappings are read into.

use heddle_model::policy::{MappingAction, Matcher, PathPart, PathSegment};

use crate::value::Parsed;

/// A mapping, before it is checked against the queues.
pub(super) type Rule = (Matcher, MappingAction);

/// A queue's path, in which a whole part may be a variable.
pub(super) fn path(text: &str, create: bool) -> Parsed<Vec<PathSegment>> {
    let part = |name: &str| match name.trim() {
        "" => Err(format!("the queue `{text}` has an empty part")),
        "%user" => Ok(PathPart::User),
        "%primary_group" => Ok(PathPart::PrimaryGroup),
        "%secondary_group" => Ok(PathPart::SecondaryGroup),
        "%application" => Ok(PathPart::ApplicationName),
        "%specified" => Ok(PathPart::Requested),
        "%default" => Ok(PathPart::Default),
        name => Ok(PathPart::Literal(name.into())),
    };
    text.split('.').map(|name| Ok(PathSegment { part: part(name)?, create })).collect()
}
