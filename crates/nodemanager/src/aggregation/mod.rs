//! Uploads each application's logs, and deletes them here only when that has succeeded.

mod choice;
mod local;
mod reports;
mod task;
mod upload;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use heddle_config::{AggregationSettings, LogPlace, NodeManagerSettings};
use heddle_model::{ApplicationId, ContainerId, NodeId};
use heddle_wire::proto::{AccessType, ApplicationAcl, LogAggregationContext};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use reports::Reports;
pub(crate) use upload::{PrepareRoot, Upload};

use crate::containers::Grant;
use crate::disk::{ApplicationDirs, Disks};
use crate::plan::Plan;
use crate::worker::Workers;
use choice::{Patterns, Policy};
use task::Task;
use upload::{Rolling, Terms};

/// How long a node that is shutting down waits for its uploads.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// How far an application has come on this node.
#[derive(Default)]
struct Course {
    /// With whether each is a master.
    running: HashMap<ContainerId, bool>,
    /// Wanted, and ended since the last roll.
    ended: HashSet<ContainerId>,
    unwanted: HashSet<ContainerId>,
    /// The log directories that its containers may have written to.
    roots: BTreeSet<PathBuf>,
    credentials: Bytes,
    is_finished: bool,
}

struct Application {
    policy: Policy,
    course: watch::Sender<Course>,
}

pub(crate) struct Aggregator {
    settings: AggregationSettings,
    place: LogPlace,
    node: NodeId,
    /// How long uploaded logs stay here.
    local_life: Duration,
    disks: Arc<Disks>,
    workers: Arc<Workers>,
    turns: Semaphore,
    has_root: AtomicBool,
    applications: Mutex<HashMap<ApplicationId, Application>>,
    closing: CancellationToken,
    abandoned: CancellationToken,
    pub reports: Reports,
}

impl Aggregator {
    /// `None` if logs stay on the node.
    pub fn new(
        settings: &NodeManagerSettings,
        node: &NodeId,
        disks: &Arc<Disks>,
        workers: &Arc<Workers>,
    ) -> Option<Arc<Self>> {
        let own = &settings.aggregation;
        let debug_delay = settings.debug_delay.unwrap_or(Duration::MAX);
        Some(Arc::new(Self {
            place: own.upload_place()?.clone(),
            settings: own.clone(),
            node: node.clone(),
            local_life: if own.deletes_uploaded { debug_delay } else { settings.log_retention },
            disks: Arc::clone(disks),
            workers: Arc::new(Workers {
                program: workers.program.clone(),
                file_systems: heddle_logs::file_systems(settings.files.file_systems.properties.clone()),
            }),
            turns: Semaphore::new(own.uploads_at_once),
            has_root: AtomicBool::new(false),
            applications: Mutex::default(),
            closing: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            reports: Reports::new(own.status_timeout),
        }))
    }

    /// Only the first call for an application counts. Its directories are held until its logs are settled.
    pub fn start_application(self: &Arc<Self>, dirs: &Arc<ApplicationDirs>, grant: &Grant, plan: &Plan) {
        self.applications().entry(dirs.id).or_insert_with(|| {
            let course =
                watch::Sender::new(Course { credentials: plan.program.credentials.clone(), ..Course::default() });
            let policy = Policy::new(&self.settings, &grant.log_context);
            let (terms, dirs) = (self.terms(dirs.id, &grant.log_context, &plan.acls), Arc::clone(dirs));
            let task = Task { aggregator: Arc::clone(self), dirs, terms, policy, course: course.clone() };
            tokio::spawn(self.abandoned.clone().run_until_cancelled_owned(task.run()));
            Application { policy, course }
        });
    }

    pub fn container_started(&self, grant: &Grant, credentials: &Bytes) {
        self.update(grant.id.application(), |course, _| {
            course.running.insert(grant.id, grant.is_master);
            course.roots.extend(self.disks.logs.readable().map(Path::to_owned));
            // A later container of a long job has the fresher tokens.
            if !credentials.is_empty() {
                course.credentials = credentials.clone();
            }
        });
    }

    pub fn container_ended(&self, id: ContainerId, status: i32) {
        self.update(id.application(), |course, policy| {
            let Some(is_master) = course.running.remove(&id) else { return };
            if policy.wants(id, is_master, status) { &mut course.ended } else { &mut course.unwanted }.insert(id);
        });
    }

    /// The last upload begins when its containers have ended.
    pub fn finish_application(&self, id: ApplicationId) {
        self.update(id, |course, _| course.is_finished = true);
    }

    /// Gives every application one more try, once no container is left.
    pub async fn close(&self) {
        self.closing.cancel();
        let courses: Vec<_> = self.applications().values().map(|known| known.course.subscribe()).collect();
        let all_settled = async {
            for mut course in courses {
                while course.changed().await.is_ok() {}
            }
        };
        if timeout(SHUTDOWN_PATIENCE, all_settled).await.is_err() {
            tracing::warn!("some logs could not be uploaded in {SHUTDOWN_PATIENCE:?}, and stay on this node");
        }
        self.abandoned.cancel();
    }

    fn terms(&self, id: ApplicationId, context: &LogAggregationContext, acls: &[ApplicationAcl]) -> Terms {
        let mut faults = Vec::new();
        let (patterns, rolled) = Patterns::of(context, &mut faults);
        faults.iter().for_each(|fault| tracing::warn!("{id}: {fault}"));
        let acl = |access: AccessType| acls.iter().find(|acl| acl.access_type() == access).map(|acl| acl.acl().into());
        Terms {
            root: self.place.root.clone(),
            suffix: self.place.suffix.clone(),
            node: (self.node.host.to_string(), self.node.port),
            application: id.to_string(),
            view_acl: acl(AccessType::ViewApp),
            modify_acl: acl(AccessType::ModifyApp),
            is_compressed: self.settings.is_compressed,
            patterns,
            rolling: self.settings.roll_interval.and(rolled).map(|patterns| Rolling {
                patterns,
                max_files: self.settings.max_rolled_files,
                deletes_uploaded: self.settings.deletes_uploaded,
            }),
        }
    }

    fn update(&self, id: ApplicationId, change: impl FnOnce(&mut Course, &Policy)) {
        if let Some(Application { policy, course }) = self.applications().get(&id) {
            course.send_if_modified(|course| {
                change(course, policy);
                course.is_finished
            });
        }
    }

    fn applications(&self) -> MutexGuard<'_, HashMap<ApplicationId, Application>> {
        self.applications.lock().expect("nothing panics while it holds the applications")
    }
}
