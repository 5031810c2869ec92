//! `heddle application`: lists, shows and changes applications.

mod changes;
pub mod views;

use std::process::ExitCode;

use heddle_client::ResourceManager;
use heddle_model::ApplicationId;
use heddle_wire::proto::{ApplicationState, GetApplicationsRequest};

use self::changes::ApplicationUpdater;
use super::connect::{cluster, parse_states, trimmed, unknown_id};
use super::format::Format;
use crate::yarn::{self, reports};

/// What is listed unless states are named.
pub const ACTIVE: [ApplicationState; 3] =
    [ApplicationState::Submitted, ApplicationState::Accepted, ApplicationState::Running];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true), after_help = "One dash works too, as in `yarn application -list`.")]
pub struct Args {
    /// List applications
    #[arg(long, group = "action")]
    list: bool,
    /// Show all that is known of an application, and why it waits or failed
    #[arg(long, group = "action", value_name = "ID")]
    status: Option<ApplicationId>,
    /// Kill applications, and wait until they are dead
    #[arg(long, group = "action", value_name = "ID", num_args = 1.., value_delimiter = ' ')]
    kill: Vec<ApplicationId>,
    /// Move the application of --appId to this queue
    #[arg(long = "changeQueue", alias = "change-queue", group = "action", value_name = "QUEUE", requires = "id")]
    change_queue: Option<String>,
    /// Give the application of --appId this priority
    #[arg(long = "updatePriority", alias = "update-priority", group = "action", value_name = "N", requires = "id")]
    #[arg(allow_negative_numbers = true)]
    priority: Option<i32>,
    /// End the application of --appId this long from now
    #[arg(
        long = "updateLifetime",
        alias = "update-lifetime",
        group = "action",
        value_name = "SECONDS",
        requires = "id"
    )]
    lifetime: Option<u32>,
    /// Move this application to --queue
    #[arg(long, group = "action", value_name = "ID", requires = "queue")]
    movetoqueue: Option<ApplicationId>,
    /// With --movetoqueue: where to
    #[arg(long, conflicts_with_all = ["list", "status", "kill"])]
    queue: Option<String>,
    /// The application to change
    #[arg(long = "appId", alias = "app-id", value_name = "ID", conflicts_with_all = ["list", "status", "kill"])]
    id: Option<ApplicationId>,
    /// With --list: only these states, or ALL [default: SUBMITTED,ACCEPTED,RUNNING]
    #[arg(long = "appStates", alias = "app-states", value_name = "STATE,...", value_delimiter = ',', num_args = 1..)]
    #[arg(conflicts_with_all = ["status", "kill"])]
    states: Vec<String>,
    /// With --list: only these types, such as SPARK
    #[arg(long = "appTypes", alias = "app-types", value_name = "TYPE,...", value_delimiter = ',', num_args = 1..)]
    #[arg(conflicts_with = "kill")]
    types: Vec<String>,
    /// With --list: only those with one of these tags
    #[arg(long = "appTags", alias = "app-tags", value_name = "TAG,...", value_delimiter = ',', num_args = 1..)]
    #[arg(conflicts_with_all = ["status", "kill"])]
    tags: Vec<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (cluster, format) = (cluster()?, args.format);
    let mut updater = ApplicationUpdater { resource_manager: ResourceManager::new(&cluster), format };
    match args {
        Args { list: true, .. } => list(&mut updater.resource_manager, &args).await,
        Args { status: Some(id), .. } => match updater.resource_manager.application(id).await {
            Ok(report) => format.show(
                || views::status(&report),
                || views::json(&report),
                || reports::application(&report, &cluster.settings.resources.types),
            ),
            Err(error) => unknown_id("Application", id, error),
        },
        Args { id: Some(id), change_queue: Some(queue), .. }
        | Args { movetoqueue: Some(id), queue: Some(queue), .. } => updater.move_to(id, queue).await,
        Args { id: Some(id), priority: Some(priority), .. } => updater.set_priority(id, priority).await,
        Args { id: Some(id), lifetime: Some(seconds), .. } => updater.set_lifetime(id, seconds).await,
        Args { kill, .. } => updater.kill_all(&kill).await,
    }
}

async fn list(resource_manager: &mut ResourceManager, args: &Args) -> anyhow::Result<ExitCode> {
    let states = match parse_states(&args.states) {
        Ok(states) if states.is_empty() => ACTIVE.to_vec(),
        Ok(states) => states,
        Err(error) => {
            let choices =
                format!("The valid application state can be one of the following: ALL,{}", error.choices.join(","));
            return yarn::fail(format!("The application state {} is invalid.\n{choices}", error.name), error);
        }
    };
    let types: Vec<_> = trimmed(&args.types).iter().map(|kind| kind.to_uppercase()).collect();
    let tags = trimmed(&args.tags);
    // Tags are kept in lower case.
    let application_tags = tags.iter().map(|tag| tag.to_lowercase()).collect();
    let filter = GetApplicationsRequest { application_types: types.clone(), application_tags, ..Default::default() };
    let mut all = resource_manager.applications_that(&states, filter).await?;
    if !args.format.is_yarn() {
        all.sort_by_key(views::id_of);
    }
    args.format.show(
        || views::listing(&all),
        || all.iter().map(views::json).collect(),
        || reports::applications(&all, &types, &states, &tags),
    )
}
