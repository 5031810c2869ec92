//! Uploads each application's logs, and deletes them here only when that has succeeded.

mod choice;
mod local;
mod reports;
mod task;
mod upload;

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use heddle_config::NodeManagerSettings;
use heddle_model::{ApplicationId, ContainerId, NodeId};
use heddle_wire::proto::{AccessType, ApplicationAcl, LogAggregationContext};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) use reports::Reports;
pub(crate) use upload::{PrepareRoot, Upload};

use crate::disk::{ApplicationDirs, Disks};
use crate::grant::Grant;
use crate::plan::Plan;
use crate::worker::Workers;
use choice::{Patterns, Policy};
use task::{Course, Task, Uploader};
use upload::{Rolling, Terms};

/// How long a node that is shutting down waits for its uploads.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

struct Application {
    policy: Policy,
    course: watch::Sender<Course>,
}

pub(crate) struct Aggregator {
    uploader: Arc<Uploader>,
    applications: Mutex<HashMap<ApplicationId, Application>>,
    abandoned: CancellationToken,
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
        let uploader = Arc::new(Uploader {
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
            closing: CancellationToken::new(),
            reports: Reports::new(own.status_timeout),
        });
        Some(Arc::new(Self { uploader, applications: Mutex::default(), abandoned: CancellationToken::new() }))
    }

    pub fn reports(&self) -> &Reports {
        &self.uploader.reports
    }

    /// Only the first call for an application counts. Its directories are held until its logs are settled.
    pub fn start_application(self: &Arc<Self>, dirs: &Arc<ApplicationDirs>, grant: &Grant, plan: &Plan) {
        self.applications().entry(dirs.id).or_insert_with(|| {
            let course =
                watch::Sender::new(Course { credentials: plan.program.credentials.clone(), ..Course::default() });
            let policy = Policy::new(&self.uploader.settings, &grant.log_context);
            let (terms, dirs) = (self.terms(dirs.id, &grant.log_context, &plan.acls), Arc::clone(dirs));
            let task = Task { uploader: Arc::clone(&self.uploader), dirs, terms, policy, course: course.clone() };
            let (aggregator, id) = (Arc::clone(self), task.dirs.id);
            tokio::spawn(self.abandoned.clone().run_until_cancelled_owned(async move {
                task.run().await;
                aggregator.applications().remove(&id);
            }));
            Application { policy, course }
        });
    }

    pub fn container_started(&self, grant: &Grant, credentials: &Bytes) {
        self.update(grant.id.application(), |course, _| {
            course.running.insert(grant.id, grant.is_master);
            course.roots.extend(self.uploader.disks.logs.readable().map(Path::to_owned));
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
        self.uploader.closing.cancel();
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
        let (Uploader { settings, place, node, .. }, mut faults) = (&*self.uploader, Vec::new());
        let (patterns, rolled) = Patterns::of(context, &mut faults);
        faults.iter().for_each(|fault| tracing::warn!("{id}: {fault}"));
        let acl = |access: AccessType| acls.iter().find(|acl| acl.access_type() == access).map(|acl| acl.acl().into());
        Terms {
            root: place.root.clone(),
            suffix: place.suffix.clone(),
            node: (node.host.to_string(), node.port),
            application: id.to_string(),
            view_acl: acl(AccessType::ViewApp),
            modify_acl: acl(AccessType::ModifyApp),
            is_compressed: settings.is_compressed,
            patterns,
            rolling: settings.roll_interval.and(rolled).map(|patterns| Rolling {
                patterns,
                max_files: settings.max_rolled_files,
                deletes_uploaded: settings.deletes_uploaded,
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
