//! Which containers' logs are wanted, and where they are.

use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use heddle_client::Cluster;
use heddle_client::logs::{Search, Source};
use heddle_model::{ApplicationId, AttemptId, ContainerId};

use super::archive::Archived;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).multiple(true))]
pub struct Choice {
    /// An application, an attempt or a container
    #[arg(group = "subject", value_parser = parse_subject, value_name = "ID")]
    any: Option<Subject>,
    /// The logs of this application
    #[arg(long = "applicationId", group = "subject", value_name = "ID")]
    application: Option<ApplicationId>,
    /// Only of this attempt
    #[arg(long = "applicationAttemptId", group = "subject", value_name = "ID")]
    attempt: Option<AttemptId>,
    /// Only of this container
    #[arg(long = "containerId", group = "subject", value_name = "ID")]
    container: Option<ContainerId>,
    /// Only from this node
    #[arg(long = "nodeAddress", value_name = "HOST:PORT")]
    node: Option<String>,
    /// Only of these masters: 1 is the first, -1 the latest, or ALL
    #[arg(long, value_name = "N,...", value_delimiter = ',', num_args = 1.., allow_negative_numbers = true)]
    am: Vec<String>,
}

#[derive(Clone, Copy)]
enum Subject {
    Application(ApplicationId),
    Attempt(AttemptId),
    Container(ContainerId),
}

fn parse_subject(text: &str) -> Result<Subject, heddle_model::ParseIdError> {
    let narrower = text.parse().map(Subject::Container).or_else(|_| text.parse().map(Subject::Attempt));
    narrower.or_else(|_| text.parse().map(Subject::Application))
}

/// The application that an id of any kind belongs to.
pub fn application_of(text: &str) -> Result<ApplicationId, heddle_model::ParseIdError> {
    parse_subject(text).map(Subject::application)
}

impl Subject {
    fn application(self) -> ApplicationId {
        match self {
            Self::Application(id) => id,
            Self::Attempt(id) => id.application,
            Self::Container(id) => id.application(),
        }
    }

    fn includes(self, container: ContainerId) -> bool {
        match self {
            Self::Application(id) => id == container.application(),
            Self::Attempt(id) => id == container.attempt,
            Self::Container(id) => id == container,
        }
    }
}

impl Choice {
    fn subjects(&self) -> impl Iterator<Item = Subject> {
        let flags = [self.application.map(Subject::Application), self.attempt.map(Subject::Attempt)];
        flags.into_iter().chain([self.container.map(Subject::Container), self.any]).flatten()
    }

    pub fn application(&self) -> anyhow::Result<ApplicationId> {
        let mut ids = self.subjects().map(Subject::application);
        let first = ids.next().context("name an application")?;
        ensure!(ids.all(|id| id == first), "the ids are not all of {first}");
        Ok(first)
    }

    pub fn wants_node(&self, node: &str) -> bool {
        self.node.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(node))
    }

    fn wants_container(&self, id: ContainerId) -> bool {
        self.subjects().all(|subject| subject.includes(id))
    }

    pub fn wants_masters(&self) -> bool {
        !self.am.is_empty()
    }

    /// The containers that have logs on their nodes.
    pub async fn find(
        &self,
        cluster: &Cluster,
        id: ApplicationId,
        masters: Option<Vec<Source>>,
    ) -> anyhow::Result<Search> {
        let sought =
            self.subjects().find_map(|subject| if let Subject::Container(id) = subject { Some(id) } else { None });
        let mut search = Search::default();
        let known = match masters {
            Some(masters) => masters,
            None => cluster.live_containers(id).await?,
        };
        if !self.wants_masters() && !known.iter().any(|source| Some(source.container) == sought) {
            search = cluster.search_nodes(id, sought, |node| self.wants_node(node)).await?;
        }
        search.found.extend(known.into_iter().map(|source| (source.container, source)));
        search.found.retain(|&id, source| self.wants_node(&source.node) && self.wants_container(id));
        Ok(search)
    }

    /// Of an application that the ResourceManager has forgotten, each attempt's first container counts as its master.
    pub fn narrow(&self, logs: &mut Vec<Archived>, masters: Option<&[Source]>) -> anyhow::Result<()> {
        if self.wants_masters() && !logs.is_empty() {
            let masters = match masters {
                Some(masters) => masters.iter().map(|master| master.container).collect(),
                None => {
                    let mut firsts: Vec<_> = logs.iter().map(|log| log.entry.container).collect();
                    firsts.sort();
                    firsts.dedup_by_key(|id| id.attempt);
                    self.choose(firsts[0].application(), firsts)?
                }
            };
            logs.retain(|log| masters.contains(&log.entry.container));
        }
        logs.retain(|log| self.wants_container(log.entry.container));
        Ok(())
    }

    pub fn has_all_masters(&self) -> bool {
        self.am.iter().any(|choice| choice.trim().eq_ignore_ascii_case("all"))
    }

    pub async fn masters(&self, cluster: &Cluster, id: ApplicationId) -> anyhow::Result<Vec<Source>> {
        self.choose(id, cluster.masters(id).await?)
    }

    fn choose<Master: Clone>(&self, id: ApplicationId, all: Vec<Master>) -> anyhow::Result<Vec<Master>> {
        if self.has_all_masters() {
            return Ok(all);
        }
        let choose = |choice: &String| {
            let master = match choice.trim() {
                "-1" => all.last(),
                number => number.parse().ok().and_then(|number: NonZeroUsize| all.get(number.get() - 1)),
            };
            master
                .cloned()
                .with_context(|| format!("{id} has had {} masters, and `{choice}` is none of them", all.len()))
        };
        self.am.iter().map(choose).collect()
    }
}
