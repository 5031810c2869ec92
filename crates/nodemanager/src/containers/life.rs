//! One container's life: localise, launch, wait, explain.

use std::sync::Arc;

use bytes::Bytes;
use heddle_wire::proto::ApplicationAcl;
use nix::sys::signal::Signal;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::spawn_blocking;

use super::Outcome;
use crate::disk::ContainerDirs;
use crate::files::{Cache, Localised, Resource};
use crate::launch::{Launcher, Program};
use crate::process::Process;
use crate::services::ServiceData;

/// Signals that may wait for one container. Equal signals merge in the kernel anyway.
const SIGNAL_BACKLOG: usize = 8;

/// What a container needs, with each file under the name of its link, and what it runs.
pub(crate) struct Plan {
    pub files: Vec<(String, Resource)>,
    pub program: Program,
    pub services: ServiceData,
    pub acls: Vec<ApplicationAcl>,
}

pub(super) struct Controls {
    stop: Arc<SetOnce<Outcome>>,
    signals: mpsc::Sender<Signal>,
}

impl Controls {
    /// The first reason given is the one reported.
    pub fn stop(&self, reason: Outcome) {
        let _ = self.stop.set(reason);
    }

    pub fn signal(&self, signal: Signal) {
        let _ = self.signals.try_send(signal);
    }
}

pub(super) struct Life {
    dirs: Arc<ContainerDirs>,
    cache: Arc<Cache>,
    launcher: Arc<Launcher>,
    stop: Arc<SetOnce<Outcome>>,
    signals: mpsc::Receiver<Signal>,
}

impl Life {
    pub fn new(dirs: ContainerDirs, cache: Arc<Cache>, launcher: Arc<Launcher>) -> (Self, Controls) {
        let stop = Arc::new(SetOnce::new());
        let (sender, signals) = mpsc::channel(SIGNAL_BACKLOG);
        let controls = Controls { stop: Arc::clone(&stop), signals: sender };
        (Self { dirs: Arc::new(dirs), cache, launcher, stop, signals }, controls)
    }

    /// Returns once none of the container's processes is left.
    pub async fn run(mut self, plan: Plan, launched: impl FnOnce()) -> Outcome {
        if !self.dirs.application.has_room() {
            return Outcome::new(Outcome::DISKS_FAILED, "The node has no good local or log directory left.");
        }
        let links = tokio::select! {
            biased;
            reason = self.stop.wait() => return reason.clone(),
            links = self.localise(plan.files, &plan.program.credentials) => match links {
                Ok(links) => Arc::new(links),
                Err(failure) => return failure,
            },
        };
        tokio::select! {
            biased;
            reason = self.stop.wait() => return reason.clone(),
            ready = self.launcher.services.ready_for(&plan.services) => if let Err(cause) = ready {
                return Outcome::new(Outcome::NOT_LAUNCHED, format!("The container could not be launched: {cause}."));
            },
        }
        match self.launch(plan.program, Arc::clone(&links)).await {
            Ok(process) => {
                launched();
                self.watch(process).await
            }
            Err(cause) => Outcome::new(Outcome::NOT_LAUNCHED, format!("The container could not be launched: {cause}.")),
        }
    }

    async fn localise(
        &self,
        files: Vec<(String, Resource)>,
        credentials: &Bytes,
    ) -> Result<Vec<(String, Localised)>, Outcome> {
        let begin = |(name, resource): (String, Resource)| {
            (name, resource.location.clone(), self.cache.localise(resource, &self.dirs.application, credentials))
        };
        let fetches: Vec<_> = files.into_iter().map(begin).collect();
        let mut links = Vec::with_capacity(fetches.len());
        for (name, location, fetch) in fetches {
            let failure = |cause| Outcome::new(Outcome::UNSET, format!("Cannot localise {location}: {cause}."));
            links.push((name, fetch.await.map_err(failure)?));
        }
        Ok(links)
    }

    async fn launch(&self, program: Program, links: Arc<Vec<(String, Localised)>>) -> Result<Process, String> {
        let (launcher, dirs) = (Arc::clone(&self.launcher), Arc::clone(&self.dirs));
        let launching = spawn_blocking(move || launcher.launch(&dirs, program, &links));
        launching.await.map_err(|panic| panic.to_string())?.map_err(|error| error.to_string())
    }

    async fn watch(&mut self, mut process: Process) -> Outcome {
        let status = loop {
            tokio::select! {
                biased;
                status = process.wait() => break status,
                reason = self.stop.wait() => {
                    process.stop();
                    let _ = process.wait().await;
                    return reason.clone();
                }
                Some(signal) = self.signals.recv() => process.signal(signal).await,
            }
        };
        match status {
            Ok(0) => Outcome::new(0, ""),
            Ok(status) => {
                let (launcher, dirs) = (Arc::clone(&self.launcher), Arc::clone(&self.dirs));
                let explanation = spawn_blocking(move || launcher.examine_failure(&dirs, status)).await;
                Outcome::new(status, explanation.unwrap_or_default())
            }
            Err(error) => Outcome::new(Outcome::ABORTED, format!("The node lost track of the process: {error}.")),
        }
    }
}
