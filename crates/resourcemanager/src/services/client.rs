//! Users: submitting, changing and inspecting applications, and looking at the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_cluster::{ApplicationFilter, ApplicationState, AttemptReport, CallError, Cluster};
use heddle_model::{ApplicationId, AttemptId, Caller};
use heddle_security::Identity;
use heddle_security::Password;
use heddle_wire::proto::Empty;
use heddle_wire::protocols::client::Call;
use heddle_wire::{Exception, Invalid, Reply, Service, class, proto, required};

use super::audit;
use crate::delegation;
use crate::shell::Shell;
use crate::translate::{MAX_QUEUE, checked, nodes, queues, refusal, reports, resource_types, submission};

pub(crate) struct ClientService(pub(crate) Arc<Shell>);

/// One call, by a known caller.
struct Session<'a> {
    shell: &'a Shell,
    caller: Arc<Caller>,
}

impl Service for ClientService {
    type Call = Call;
    type Caller = Identity;

    const TAKES_TOKENS: bool = true;

    fn token_password(&self, identifier: &[u8]) -> Result<Password, Exception> {
        delegation::password(&self.0, identifier)
    }

    fn identify(&self, mut peer: Identity) -> Result<Identity, Exception> {
        if !peer.token_identifier().is_empty() {
            peer.user = delegation::owner(peer.token_identifier())?.into();
        }
        Ok(peer)
    }

    async fn call(&self, peer: &Identity, call: Call) -> Result<Reply, Exception> {
        let (entry, outcome) = (audit::entry(&call), self.carry_out(peer, call).await);
        if let Some((operation, target)) = entry {
            audit::actor(peer).record(operation, &target, outcome.as_ref().err());
        }
        outcome
    }
}

impl ClientService {
    async fn carry_out(&self, peer: &Identity, call: Call) -> Result<Reply, Exception> {
        let shell = &*self.0;
        delegation::check_still_valid(shell, peer)?;
        let session = Session { shell, caller: Arc::new(shell.users.get().identify(peer).await?) };
        Ok(match call {
            Call::GetNewApplication(_, reply) => reply.with(session.new_application().await),
            Call::SubmitApplication(request, reply) => reply.with(session.submit(request).await?),
            Call::KillApplication(request, reply) => reply.with(session.kill(request).await?),
            Call::FailAttempt(request, reply) => reply.with(session.fail_attempt(request).await?),
            Call::MoveApplication(request, reply) => reply.with(session.move_application(request).await?),
            Call::UpdatePriority(request, reply) => reply.with(session.set_priority(request).await?),
            Call::UpdateTimeouts(request, reply) => reply.with(session.set_timeouts(request).await?),
            Call::SignalContainer(request, reply) => reply.with(session.signal(request).await?),
            Call::GetApplicationReport(request, reply) => reply.with(session.application(request).await?),
            Call::GetApplications(request, reply) => reply.with(session.applications(request).await?),
            Call::GetAttemptReport(request, reply) => reply.with(session.attempt(request).await?),
            Call::GetAttempts(request, reply) => reply.with(session.attempts(request).await?),
            Call::GetContainerReport(request, reply) => reply.with(session.container(request).await?),
            Call::GetContainers(request, reply) => reply.with(session.containers(request).await?),
            Call::GetClusterMetrics(_, reply) => {
                reply.with(nodes::metrics(shell.core.run(|cluster| cluster.node_counts()).await))
            }
            Call::GetClusterNodes(request, reply) => reply.with(session.nodes(request).await?),
            Call::GetResourceTypes(_, reply) => {
                reply.with(proto::GetResourceTypesResponse { resource_type_info: resource_types(shell.types()) })
            }
            Call::GetResourceProfiles(..) | Call::GetResourceProfile(..) => {
                return Err(Exception::new(class::FEATURE_NOT_ENABLED, "heddle does not support resource profiles"));
            }
            Call::GetQueueInfo(request, reply) => reply.with(session.queue(request).await?),
            Call::GetQueueUserAcls(_, reply) => reply.with(session.queue_rights().await?),
            Call::GetClusterNodeLabels(_, reply) => reply.with(session.labels().await),
            Call::GetNodesToLabels(_, reply) => reply.with(session.labels_by_node().await),
            Call::GetLabelsToNodes(request, reply) => reply.with(session.nodes_by_label(request).await),
            Call::GetToken(request, reply) => {
                let token = delegation::issue(shell, peer, &request.renewer).await?;
                reply.with(proto::GetDelegationTokenResponse { token: Some(token) })
            }
            Call::RenewToken(request, reply) => {
                let expires = delegation::renew(shell, peer, &request.token).await?;
                reply.with(proto::RenewDelegationTokenResponse { new_expiry_time: expires.cast_unsigned() })
            }
            Call::CancelToken(request, reply) => {
                reply.with(delegation::cancel(shell, &peer.user, &request.token).await.map(|()| Empty {})?)
            }
        })
    }
}

impl Session<'_> {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Cluster, &Caller) -> Result<T, CallError> + Send + 'static,
    ) -> Result<T, Exception> {
        let caller = self.caller.clone();
        self.shell.core.run(move |cluster| work(cluster, &caller)).await.map_err(refusal)
    }

    async fn new_application(&self) -> proto::GetNewApplicationResponse {
        let (id, largest) = self.shell.core.run(Cluster::new_application).await;
        proto::GetNewApplicationResponse {
            application_id: Some(id.into()),
            maximum_capability: self.shell.resource(&largest),
        }
    }

    async fn submit(&self, request: proto::SubmitApplicationRequest) -> Result<Empty, Exception> {
        let context = required(request.application_submission_context, "submission context")?;
        let submission = submission::read(context, &self.shell.settings)?;
        self.run(|cluster, caller| cluster.submit(caller, submission)).await.map(|()| Empty {})
    }

    async fn kill(&self, request: proto::KillApplicationRequest) -> Result<proto::KillApplicationResponse, Exception> {
        let id = required(request.application_id, "application id")?;
        self.run(move |cluster, caller| cluster.kill(caller, id, request.diagnostics())).await?;
        Ok(proto::KillApplicationResponse { is_kill_completed: Some(true) })
    }

    async fn fail_attempt(&self, request: proto::AttemptRequest) -> Result<Empty, Exception> {
        let id = required(request.application_attempt_id, "attempt id")?;
        let failing = self.run(move |cluster, caller| match cluster.fail_attempt_for(caller, id) {
            Err(CallError::Finished(_)) => Ok(()),
            other => other,
        });
        failing.await.map(|()| Empty {})
    }

    async fn move_application(&self, request: proto::MoveApplicationRequest) -> Result<Empty, Exception> {
        let id: ApplicationId = request.application_id.try_into()?;
        let queue = checked("the queue", &request.target_queue, MAX_QUEUE)?;
        let target = queue.clone();
        self.run(move |cluster, caller| cluster.move_application(caller, id, &target)).await?;
        tracing::info!("{:?} moved {id} to {queue}", self.caller.user);
        Ok(Empty {})
    }

    async fn set_priority(
        &self,
        request: proto::UpdateApplicationPriorityRequest,
    ) -> Result<proto::UpdateApplicationPriorityResponse, Exception> {
        let (id, wanted) = (request.application_id.try_into()?, request.application_priority.priority());
        let priority = self.run(move |cluster, caller| cluster.set_priority(caller, id, wanted)).await?;
        tracing::info!("{:?} gave {id} the priority {priority}", self.caller.user);
        Ok(proto::UpdateApplicationPriorityResponse { application_priority: Some(priority.into()) })
    }

    /// The lifetime is the only kind of timeout.
    async fn set_timeouts(
        &self,
        mut request: proto::UpdateApplicationTimeoutsRequest,
    ) -> Result<proto::UpdateApplicationTimeoutsResponse, Exception> {
        let (id, clock) = (request.application_id.try_into()?, &self.shell.core.clock);
        let update = request.application_timeouts.pop().ok_or(Invalid::Missing("timeout"))?;
        let wanted = clock.to_core(reports::parse_time(update.expire_time())?);
        let deadline = self.run(move |cluster, caller| cluster.set_deadline(caller, id, wanted)).await?;
        let expire_time = reports::format_time(clock.to_wire(deadline));
        let application_timeouts = vec![proto::TimeoutUpdate { expire_time, ..update }];
        Ok(proto::UpdateApplicationTimeoutsResponse { application_timeouts })
    }

    async fn signal(&self, request: proto::SignalContainerRequest) -> Result<Empty, Exception> {
        let id = request.container_id.try_into()?;
        let signal = proto::Signal::try_from(request.command).map_err(|_| Invalid::Missing("known signal"))?;
        self.run(move |cluster, caller| cluster.signal_container(caller, id, signal.into())).await.map(|()| Empty {})
    }

    async fn application(
        &self,
        request: proto::ApplicationRequest,
    ) -> Result<proto::GetApplicationReportResponse, Exception> {
        let id = required(request.application_id, "application id")?;
        let report = self.run(move |cluster, caller| cluster.application(caller, id)).await?;
        Ok(proto::GetApplicationReportResponse { application_report: Some(reports::application(self.shell, &report)) })
    }

    async fn applications(
        &self,
        request: proto::GetApplicationsRequest,
    ) -> Result<proto::GetApplicationsResponse, Exception> {
        let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
        let applications = match reports::filter(&request, &self.caller, &self.shell.core.clock)? {
            Some(filter) => self.list_applications(filter, limit).await?,
            None => Vec::new(),
        };
        Ok(proto::GetApplicationsResponse { applications })
    }

    async fn list_applications(
        &self,
        filter: ApplicationFilter,
        limit: usize,
    ) -> Result<Vec<proto::ApplicationReport>, Exception> {
        let (caller, filter) = (self.caller.clone(), Arc::new(filter));
        let listing =
            self.shell.core.list(limit, move |cluster, after| Ok(cluster.applications(&caller, &filter, after)));
        Ok(listing.await.map_err(refusal)?.iter().map(|report| reports::application(self.shell, report)).collect())
    }

    async fn attempt(&self, request: proto::AttemptRequest) -> Result<proto::GetAttemptReportResponse, Exception> {
        let id: AttemptId = required(request.application_attempt_id, "attempt id")?;
        let find = move |all: Vec<AttemptReport>| all.into_iter().find(|attempt| attempt.id == id);
        let report = self.run(move |cluster, caller| {
            find(cluster.attempts(caller, id.application)?).ok_or(CallError::UnknownAttempt(id))
        });
        let report = reports::attempt(self.shell, &report.await?);
        Ok(proto::GetAttemptReportResponse { application_attempt_report: Some(report) })
    }

    async fn attempts(&self, request: proto::ApplicationRequest) -> Result<proto::GetAttemptsResponse, Exception> {
        let id = required(request.application_id, "application id")?;
        let attempts = self.run(move |cluster, caller| cluster.attempts(caller, id)).await?;
        let application_attempts = attempts.iter().map(|report| reports::attempt(self.shell, report)).collect();
        Ok(proto::GetAttemptsResponse { application_attempts })
    }

    async fn container(
        &self,
        request: proto::ContainerRequest,
    ) -> Result<proto::GetContainerReportResponse, Exception> {
        let id = required(request.container_id, "container id")?;
        let report = self.run(move |cluster, caller| cluster.container(caller, id)).await?;
        Ok(proto::GetContainerReportResponse { container_report: Some(reports::container(self.shell, &report)) })
    }

    async fn containers(&self, request: proto::AttemptRequest) -> Result<proto::GetContainersResponse, Exception> {
        let (id, caller) = (required(request.application_attempt_id, "attempt id")?, self.caller.clone());
        let listing = self.shell.core.list(usize::MAX, move |cluster, after| cluster.containers(&caller, id, after));
        let listing = listing.await.map_err(refusal)?;
        let containers = listing.iter().map(|report| reports::container(self.shell, report)).collect();
        Ok(proto::GetContainersResponse { containers })
    }

    async fn nodes(&self, request: proto::GetClusterNodesRequest) -> Result<proto::GetClusterNodesResponse, Exception> {
        let Some(states) = nodes::wanted_states(&request) else { return Ok(Default::default()) };
        let listing =
            self.shell.core.list(usize::MAX, move |cluster, after| Ok(cluster.nodes(&states, after.as_ref())));
        let listing = listing.await.map_err(refusal)?;
        let node_reports = listing.iter().map(|report| nodes::report(self.shell, report)).collect();
        Ok(proto::GetClusterNodesResponse { node_reports })
    }

    /// As in YARN, an unknown queue gets an empty answer and no error.
    async fn queue(&self, request: proto::GetQueueInfoRequest) -> Result<proto::GetQueueInfoResponse, Exception> {
        let name = checked("the queue", request.queue_name(), MAX_QUEUE)?;
        let depth = match (request.include_child_queues(), request.recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        let viewing = self.shell.core.run(move |cluster| {
            cluster.queue(&name, depth).map(|view| (view, cluster.scheduler().policy().preemption.clone()))
        });
        let Ok((view, preemption)) = viewing.await else { return Ok(Default::default()) };
        let mut info = queues::info(self.shell, &view, preemption.as_ref());
        if request.include_applications() {
            let states = [ApplicationState::Accepted, ApplicationState::Running].into();
            let filter =
                ApplicationFilter { states, queues: [view.path].into(), only_viewable: true, ..Default::default() };
            info.applications = self.list_applications(filter, usize::MAX).await?;
        }
        Ok(proto::GetQueueInfoResponse { queue_info: Some(info) })
    }

    async fn queue_rights(&self) -> Result<proto::GetQueueUserAclsResponse, Exception> {
        let rights = self.run(|cluster, caller| Ok(cluster.scheduler().queue_rights(caller))).await?;
        let queue_user_acls = rights.iter().map(|(queue, rights)| queues::acls(queue, *rights)).collect();
        Ok(proto::GetQueueUserAclsResponse { queue_user_acls })
    }

    async fn labels(&self) -> proto::GetClusterNodeLabelsResponse {
        let mut labels = self.shell.core.run(|cluster| cluster.scheduler().labels()).await;
        labels.retain(|label| !label.name.is_empty());
        proto::GetClusterNodeLabelsResponse {
            deprecated_node_labels: labels.iter().map(|label| label.name.to_string()).collect(),
            node_labels: (labels.iter())
                .map(|label| proto::NodeLabel {
                    name: Some(label.name.to_string()),
                    is_exclusive: Some(label.exclusive),
                })
                .collect(),
        }
    }

    async fn labels_by_node(&self) -> proto::GetNodesToLabelsResponse {
        let labels = self.shell.core.run(|cluster| cluster.node_labels()).await;
        let node_to_labels = (labels.iter())
            .map(|(node, label)| proto::NodeIdToLabels {
                node_id: Some(node.into()),
                node_labels: vec![label.to_string()],
            })
            .collect();
        proto::GetNodesToLabelsResponse { node_to_labels }
    }

    async fn nodes_by_label(&self, request: proto::GetLabelsToNodesRequest) -> proto::GetLabelsToNodesResponse {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (node, label) in self.shell.core.run(|cluster| cluster.node_labels()).await {
            nodes.entry(label.to_string()).or_default().push((&node).into());
        }
        nodes.retain(|label, _| request.node_labels.is_empty() || request.node_labels.contains(label));
        let entry = |(label, node_id)| proto::LabelsToNodeIds { node_labels: Some(label), node_id };
        proto::GetLabelsToNodesResponse { labels_to_nodes: nodes.into_iter().map(entry).collect() }
    }
}
