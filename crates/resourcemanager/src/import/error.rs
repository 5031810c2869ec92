use std::fmt::Display;
use std::path::PathBuf;

use heddle_config::ConfigError;
use heddle_model::ApplicationId;
use heddle_store::StoreError;

use crate::stored::FormatError;

const AFRESH: &str = "`heddle import --no-applications`";
const MOST_NAMED: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(
        "these files give heddle no store to import into. Set yarn.resourcemanager.recovery.enabled to true, \
         and yarn.resourcemanager.store.class to one that keeps something"
    )]
    NoStore,
    #[error("a ResourceManager still answers at {0}. Stop every ResourceManager of the cluster, and import again")]
    Answers(String),
    #[error(
        "a ResourceManager still holds {0} in ZooKeeper. Stop every ResourceManager of the cluster, and import again; \
         one that was killed holds it until its session times out"
    )]
    Elected(String),
    #[error(
        "heddle's store already holds applications ({0}). To discard all that it holds and take stock's state, \
         add --replace"
    )]
    Occupied(usize),
    #[error(
        "stock's ResourceManager has no state in {0}. If its file store is elsewhere, name that with --from; \
         to start without it, run {AFRESH}"
    )]
    Missing(String),
    #[error(
        "stock's state is in LevelDB, in {}, which heddle cannot read. Let stock's applications finish, \
         stop it, and run {AFRESH}",
        .0.display()
    )]
    LevelDb(PathBuf),
    #[error(
        "stock's state in {place} has version {major}.{minor}, and heddle reads only versions 1.x. \
         Let stock's applications finish, stop it, and run {AFRESH}"
    )]
    Version { place: String, major: i32, minor: i32 },
    #[error("cannot read {place}: {cause}")]
    Unreadable { place: String, cause: String },
    #[error("stock's record {place} is damaged: {cause}. Restore it, or start without that state by {AFRESH}")]
    Damaged { place: String, cause: String },
    #[error(
        "stock's node labels in {place} cannot be imported: {cause}. \
         Name their directory with --labels-from, or leave them out with --no-labels"
    )]
    Labels { place: String, cause: String },
    #[error(
        "these applications cannot be imported:\n{}Let them finish under stock, or add --leave-out, \
         and whatever they still run is stopped",
        listed(.0)
    )]
    Refused(Vec<(ApplicationId, String)>),
    #[error(
        "stock's state in {place} has unfinished applications ({live}), and starting with an empty store would end \
         them. Stop stock's ResourceManager and run `heddle import`; to start afresh, run {AFRESH}"
    )]
    NotImported { place: String, live: usize },
    #[error(
        "stock's ResourceManager has run since heddle's did, and has unfinished applications ({live}) in {place}. \
         To carry on with those, run `heddle import --replace`; to keep heddle's store instead, move stock's state away"
    )]
    Overtaken { place: String, live: usize },
}

impl ImportError {
    pub(super) fn unreadable(place: impl Display, cause: impl Display) -> Self {
        Self::Unreadable { place: place.to_string(), cause: cause.to_string() }
    }
}

fn listed(refused: &[(ApplicationId, String)]) -> String {
    let named = refused.iter().take(MOST_NAMED).map(|(id, cause)| format!("  {id}: {cause}\n"));
    let rest = (refused.len() > MOST_NAMED).then(|| format!("  and {} more\n", refused.len() - MOST_NAMED));
    named.chain(rest).collect()
}
