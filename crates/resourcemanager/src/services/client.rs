//! Users: submitting, changing and inspecting applications, and looking at the cluster.

use std::sync::Arc;

use heddle_cluster::{ApplicationFilter, ApplicationState};
use heddle_security::{Identity, Password};
use heddle_wire::proto::Empty;
use heddle_wire::protocols::client::Call;
use heddle_wire::{Exception, Invalid, Reply, Service, class, proto, required};

use crate::clock::format_time;
use crate::decode::filter;
use crate::delegation;
use crate::encode::{labels, nodes, queues, reports};
use crate::operations::{Channel, Operations, Outcome, Session};

pub(crate) struct ClientService(pub Arc<Operations>);

impl Service for ClientService {
    type Call = Call;
    type Caller = Session;

    const TAKES_TOKENS: bool = true;

    fn token_password(&self, identifier: &[u8]) -> Result<Password, Exception> {
        self.0.token_password(identifier)
    }

    fn identify(&self, mut identity: Identity) -> Result<Session, Exception> {
        if !identity.token_identifier().is_empty() {
            identity.user = delegation::owner(identity.token_identifier())?.into();
        }
        Ok(self.0.session(identity, Channel::Rpc))
    }

    async fn call(&self, session: &Session, call: Call) -> Result<Reply, Exception> {
        let encoder = &*self.0.encoder;
        Ok(match call {
            Call::GetNewApplication(_, reply) => {
                let (id, largest) = session.new_application().await?;
                let (application_id, maximum_capability) = (Some(id.into()), encoder.resource(&largest));
                reply.with(proto::GetNewApplicationResponse { application_id, maximum_capability })
            }
            Call::SubmitApplication(request, reply) => {
                session.submit(required(request.application_submission_context, "submission context")).await?;
                reply.with(Empty {})
            }
            Call::KillApplication(request, reply) => {
                let id = required(request.application_id, "application id");
                session.kill(id, request.diagnostics.unwrap_or_default()).await?;
                reply.with(proto::KillApplicationResponse { is_kill_completed: Some(true) })
            }
            Call::FailAttempt(request, reply) => {
                session.fail_attempt(required(request.application_attempt_id, "attempt id")).await?;
                reply.with(Empty {})
            }
            Call::MoveApplication(request, reply) => {
                session.move_application(request.application_id.try_into(), &request.target_queue).await?;
                reply.with(Empty {})
            }
            Call::UpdatePriority(request, reply) => {
                let (id, wanted) = (request.application_id.try_into(), request.application_priority.priority());
                let application_priority = Some(session.set_priority(id, wanted).await?.into());
                reply.with(proto::UpdateApplicationPriorityResponse { application_priority })
            }
            // The lifetime is the only kind of timeout.
            Call::UpdateTimeouts(request, reply) => {
                let update = request.application_timeouts.last();
                let expiry = update.map(|update| update.expire_time()).ok_or(Invalid::Missing("timeout"));
                let deadline = session.set_lifetime(request.application_id.try_into(), expiry).await?;
                let expire_time = format_time(encoder.clock.to_wire(deadline));
                let application_timeouts =
                    Vec::from_iter(update.map(|sent| proto::TimeoutUpdate { expire_time, ..*sent }));
                reply.with(proto::UpdateApplicationTimeoutsResponse { application_timeouts })
            }
            Call::SignalContainer(request, reply) => {
                let signal = request.command.try_into().map_err(|_| Invalid::Missing("known signal"));
                session.signal(request.container_id.try_into(), signal).await?;
                reply.with(Empty {})
            }
            Call::GetApplicationReport(request, reply) => {
                let report = session.application(required(request.application_id, "application id")?).await?;
                let application_report = Some(reports::application(encoder, &report));
                reply.with(proto::GetApplicationReportResponse { application_report })
            }
            Call::GetApplications(request, reply) => {
                let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
                let applications = match filter::read(&request, session.user(), &encoder.clock) {
                    Some(filter) => self.applications(session, filter, limit).await?,
                    None => session.check_caller().await.map(|()| Vec::new())?,
                };
                reply.with(proto::GetApplicationsResponse { applications })
            }
            Call::GetAttemptReport(request, reply) => {
                let report = session.attempt(required(request.application_attempt_id, "attempt id")?).await?;
                let application_attempt_report = Some(reports::attempt(encoder, &report));
                reply.with(proto::GetAttemptReportResponse { application_attempt_report })
            }
            Call::GetAttempts(request, reply) => {
                let attempts = session.attempts(required(request.application_id, "application id")?).await?;
                let application_attempts = attempts.iter().map(|report| reports::attempt(encoder, report)).collect();
                reply.with(proto::GetAttemptsResponse { application_attempts })
            }
            Call::GetContainerReport(request, reply) => {
                let report = session.container(required(request.container_id, "container id")?).await?;
                let container_report = Some(reports::container(encoder, &report));
                reply.with(proto::GetContainerReportResponse { container_report })
            }
            Call::GetContainers(request, reply) => {
                let listing = session.containers(required(request.application_attempt_id, "attempt id")?).await?;
                let containers = listing.iter().map(|report| reports::container(encoder, report)).collect();
                reply.with(proto::GetContainersResponse { containers })
            }
            Call::GetClusterMetrics(_, reply) => reply.with(nodes::metrics(session.node_counts().await?)),
            Call::GetClusterNodes(request, reply) => {
                let listing = match nodes::wanted_states(&request) {
                    Some(states) => session.nodes(states).await?,
                    None => session.check_caller().await.map(|()| Vec::new())?,
                };
                let node_reports = listing.iter().map(|report| nodes::report(encoder, report)).collect();
                reply.with(proto::GetClusterNodesResponse { node_reports })
            }
            Call::GetResourceTypes(_, reply) => {
                session.check_caller().await?;
                reply.with(proto::GetResourceTypesResponse { resource_type_info: encoder.resource_types() })
            }
            Call::GetResourceProfiles(..) | Call::GetResourceProfile(..) => {
                return Err(Exception::new(class::FEATURE_NOT_ENABLED, "heddle does not support resource profiles"));
            }
            Call::GetQueueInfo(request, reply) => {
                reply.with(proto::GetQueueInfoResponse { queue_info: self.queue(session, request).await? })
            }
            Call::GetQueueUserAcls(_, reply) => {
                let rights = session.queue_rights().await?;
                let queue_user_acls = rights.iter().map(|(queue, rights)| queues::acls(queue, *rights)).collect();
                reply.with(proto::GetQueueUserAclsResponse { queue_user_acls })
            }
            Call::GetClusterNodeLabels(_, reply) => reply.with(labels::all(&session.labels().await?)),
            Call::GetNodesToLabels(_, reply) => reply.with(labels::by_node(&session.node_labels().await?)),
            Call::GetLabelsToNodes(request, reply) => {
                reply.with(labels::nodes_by_label(&session.node_labels().await?, &request.node_labels))
            }
            Call::GetToken(request, reply) => {
                reply.with(proto::GetDelegationTokenResponse { token: Some(session.get_token(request.renewer).await?) })
            }
            Call::RenewToken(request, reply) => {
                let new_expiry_time = session.renew_token(request.token).await?.cast_unsigned();
                reply.with(proto::RenewDelegationTokenResponse { new_expiry_time })
            }
            Call::CancelToken(request, reply) => {
                session.cancel_token(request.token).await?;
                reply.with(Empty {})
            }
        })
    }
}

impl ClientService {
    async fn applications(
        &self,
        session: &Session,
        filter: ApplicationFilter,
        limit: usize,
    ) -> Outcome<Vec<proto::ApplicationReport>> {
        let listing = session.applications(filter, limit).await?;
        Ok(listing.iter().map(|report| reports::application(&self.0.encoder, report)).collect())
    }

    /// As in YARN, an unknown queue gets an empty answer and no error.
    async fn queue(&self, session: &Session, request: proto::GetQueueInfoRequest) -> Outcome<Option<proto::QueueInfo>> {
        let depth = match (request.include_child_queues(), request.recursive()) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => usize::MAX,
        };
        let (Some(view), preemption) = session.queue(request.queue_name(), depth).await? else { return Ok(None) };
        let mut info = queues::info(&self.0.encoder, &view, preemption.as_ref());
        if request.include_applications() {
            let states = [ApplicationState::Accepted, ApplicationState::Running].into();
            let filter =
                ApplicationFilter { states, queues: [view.path].into(), only_viewable: true, ..Default::default() };
            info.applications = self.applications(session, filter, usize::MAX).await?;
        }
        Ok(Some(info))
    }
}
