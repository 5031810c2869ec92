//! The Fair Scheduler's placement rules, as mappings.

use heddle_model::policy::{self, Fallback, Mapping, MappingAction, Matcher, PathPart, PathSegment};

use super::fields::is_true;
use super::keys;
use crate::reader::Reader;
use crate::value::{self, Setting};
use crate::xml::Element;
use crate::{Finding, Key};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Specified,
    User,
    PrimaryGroup,
    SecondaryGroup,
    NestedUser,
    Default,
    Reject,
}

const KINDS: [(&Key, Kind); 7] = [
    (keys::SPECIFIED_RULE, Kind::Specified),
    (keys::USER_RULE, Kind::User),
    (keys::PRIMARY_GROUP_RULE, Kind::PrimaryGroup),
    (keys::SECONDARY_GROUP_RULE, Kind::SecondaryGroup),
    (keys::NESTED_USER_RULE, Kind::NestedUser),
    (keys::DEFAULT_RULE, Kind::Default),
    (keys::REJECT_RULE, Kind::Reject),
];

struct Rule {
    kind: Kind,
    create: bool,
    /// For [`Kind::Default`].
    queue: String,
    /// The rule that names the parent queue.
    parent: Option<Box<Rule>>,
}

pub(super) fn read(reader: &mut Reader, placement: Option<&Element>) -> Vec<Mapping> {
    let elements: Vec<&Element> = placement.into_iter().flat_map(rules_in).collect();
    let from_keys = from_site_keys(reader);
    if elements.is_empty() {
        return from_keys;
    }
    let mut mappings = Vec::new();
    let mut all_placed = false;
    for element in &elements {
        let rule = Rule::read(reader, element);
        let Some(rule) = reader.keep(rule) else { continue };
        let setting = element.setting();
        if all_placed {
            reader.findings.add(setting.warning("an earlier rule places every application, so this is not reached"));
        }
        all_placed |= rule.places_all();
        let key = format!("<rule name=\"{}\">", element.attribute("name").unwrap_or_default());
        mappings.push(rule.into_mapping(Setting { key, ..setting }.origin()));
    }
    if let Some(last) = elements.last().filter(|_| !all_placed) {
        reader.findings.add(last.setting().warning("an application that gets past this last rule is rejected"));
    }
    mappings
}

fn from_site_keys(reader: &mut Reader) -> Vec<Mapping> {
    let (create, by_user) = (reader.is_on(keys::ALLOW_UNDECLARED), reader.is_on(keys::USER_AS_DEFAULT));
    let mut mapping = |kind, create, key| {
        Rule { kind, create, queue: "default".to_owned(), parent: None }.into_mapping(reader.effective(key).origin())
    };
    let mut mappings = vec![mapping(Kind::Specified, create, keys::ALLOW_UNDECLARED)];
    mappings.extend(by_user.then(|| mapping(Kind::User, create, keys::USER_AS_DEFAULT)));
    mappings.extend((!by_user || !create).then(|| mapping(Kind::Default, true, keys::USER_AS_DEFAULT)));
    mappings
}

fn rules_in(element: &Element) -> impl DoubleEndedIterator<Item = &Element> {
    element.children.iter().filter(|child| child.name.eq_ignore_ascii_case("rule"))
}

impl Rule {
    fn read(reader: &mut Reader, element: &Element) -> Result<Self, Finding> {
        let attribute = |name| {
            let text = element.attribute(name).map(str::trim).filter(|text| !text.is_empty())?;
            Some(Setting { text: text.to_owned(), ..element.setting() })
        };
        let name = attribute("name").ok_or_else(|| element.setting().error("needs a name attribute"))?;
        let kind = name.parse(|text| value::one_of(text, &KINDS.map(|(key, kind)| (&*key.name, kind))))?;
        let parent = rules_in(element).next_back().map(|parent| Self::read(reader, parent)).transpose()?;
        match (kind, parent.as_ref().map(|parent| parent.kind)) {
            (Kind::NestedUser, None) => Err(name.error("nestedUserQueue needs a rule inside it, for the parent")),
            (Kind::Specified | Kind::Default, Some(_)) => Err(name.error(format!("{} cannot hold a rule", name.text))),
            (_, Some(Kind::Reject | Kind::NestedUser)) => Err(name.error("the rule inside cannot name a parent")),
            _ => Ok(()),
        }?;
        let mut queue = attribute("queue").map_or_else(|| "default".to_owned(), |queue| queue.text);
        if queue.split('.').any(str::is_empty) {
            reader.findings.add(name.warning(format!("`{queue}` is not a queue's name, so root.default is used")));
            queue = "default".to_owned();
        }
        let create = attribute("create").is_none_or(|create| is_true(reader, &create));
        Ok(Self { kind, create: create && kind != Kind::SecondaryGroup, queue, parent: parent.map(Box::new) })
    }

    /// Whether no application gets past this rule.
    fn places_all(&self) -> bool {
        let own = self.kind == Kind::Reject || (self.create && self.kind != Kind::Specified);
        own && self.parent.as_ref().is_none_or(|parent| parent.places_all())
    }

    fn path(&self) -> Vec<PathSegment> {
        let root = || vec![PathSegment { part: PathPart::Literal("root".into()), create: false }];
        let under_parent = || self.parent.as_ref().map_or_else(root, |parent| parent.path());
        let (mut path, part) = match self.kind {
            Kind::Specified => (Vec::new(), PathPart::Requested),
            Kind::Default | Kind::Reject => (Vec::new(), PathPart::Literal(self.queue.as_str().into())),
            Kind::User | Kind::NestedUser => (under_parent(), PathPart::User),
            Kind::PrimaryGroup => (under_parent(), PathPart::PrimaryGroup),
            Kind::SecondaryGroup => (under_parent(), PathPart::SecondaryGroup),
        };
        path.push(PathSegment { part, create: self.create });
        path
    }

    fn into_mapping(self, setting: policy::Setting) -> Mapping {
        let path = self.path();
        let when = if path[0].part == PathPart::Requested { Matcher::QueueRequested } else { Matcher::Always };
        // A rule that may make its queue has the last word, even if the name turns out to be a parent's.
        let otherwise = if self.create && self.parent.is_none() { Fallback::Reject } else { Fallback::NextRule };
        let action =
            if self.kind == Kind::Reject { MappingAction::Reject } else { MappingAction::Place { path, otherwise } };
        Mapping { when, action, setting }
    }
}
