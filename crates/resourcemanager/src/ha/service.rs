//! The admin port, which a standby keeps open too.

use std::sync::Arc;

use heddle_config::HaSettings;
use heddle_security::Identity;
use heddle_wire::proto::{self, Empty, HaState, RequestSource};
use heddle_wire::protocols::{self, admin, ha};
use heddle_wire::{Exception, Protocol, Reply, Service, class};
use prost::DecodeError;
use tokio::time::{Instant, timeout_at};

use super::seat::Wish;
use super::{Active, Role, Seat};
use crate::services::{AdminService, audit};
use crate::users::administrators;

pub(crate) struct AdminPort(pub Arc<Seat>);

pub(crate) enum Call {
    Admin(admin::Call),
    Ha(ha::Call),
}

impl protocols::Call for Call {
    const PROTOCOL: Protocol = admin::PROTOCOL;

    fn is_of(protocol: &str) -> bool {
        [admin::PROTOCOL.name, ha::PROTOCOL.name].contains(&protocol)
    }

    fn decode(method: &str, body: &[u8]) -> Result<Option<Self>, DecodeError> {
        Ok(admin::Call::decode(method, body)?.map(Self::Admin).or(ha::Call::decode(method, body)?.map(Self::Ha)))
    }
}

impl Service for AdminPort {
    type Call = Call;
    type Caller = Identity;

    fn identify(&self, peer: Identity) -> Result<Identity, Exception> {
        Ok(peer)
    }

    async fn call(&self, peer: &Identity, call: Call) -> Result<Reply, Exception> {
        match call {
            Call::Admin(call) => {
                let standby = || Exception::new(class::STANDBY, "this ResourceManager is not active");
                let Active { shell, ended, .. } = self.0.active().ok_or_else(standby)?;
                ended.run_until_cancelled(AdminService(shell).call(peer, call)).await.ok_or_else(standby)?
            }
            Call::Ha(call) => {
                let (method, is_change) =
                    (call.name(), matches!(call, ha::Call::ToActive(..) | ha::Call::ToStandby(..)));
                let outcome = self.answer(peer, call).await;
                if is_change || outcome.is_err() {
                    audit::actor(peer).record(method, "cluster", outcome.as_ref().err());
                }
                outcome
            }
        }
    }
}

impl AdminPort {
    async fn answer(&self, peer: &Identity, call: ha::Call) -> Result<Reply, Exception> {
        let users = self.0.active().map_or_else(|| self.0.users.get(), |active| active.shell.users.get());
        let caller = users.identify(peer).await?;
        if users.settings.acls_enabled && !administrators(&users.settings).allows(&caller) {
            let refusal = format!("the user {} may not call {}; see yarn.admin.acl", peer.user, call.name());
            return Err(Exception::new(class::ACCESS_CONTROL, refusal));
        }
        match call {
            ha::Call::GetStatus(_, reply) => {
                let state = if self.0.active().is_some() { HaState::Active } else { HaState::Standby };
                let status =
                    proto::HaStatus { state: state.into(), ready_to_become_active: Some(true), not_ready_reason: None };
                Ok(reply.with(status))
            }
            ha::Call::CheckHealth(_, reply) => {
                // The answer passes through the core's inbox, so it tells that the core is at work.
                if let Some(Active { shell, ended, .. }) = self.0.active() {
                    let ending = Exception::new(class::HEALTH_CHECK_FAILED, "this ResourceManager is stepping down");
                    ended.run_until_cancelled(shell.core.run(|_| ())).await.ok_or(ending)?;
                }
                Ok(reply.with(Empty {}))
            }
            ha::Call::ToActive(request, reply) => {
                self.activate(self.permit(request)?).await.map(|()| reply.with(Empty {}))
            }
            ha::Call::ToStandby(request, reply) => {
                self.permit(request)?;
                self.0.give_way();
                if let Some(active) = self.0.active() {
                    active.ended.cancelled().await;
                }
                Ok(reply.with(Empty {}))
            }
        }
    }

    fn permit(&self, request: proto::TransitionRequest) -> Result<&HaSettings, Exception> {
        let refusal = match (&self.0.settings.ha, request.req_info.req_source()) {
            (None, _) => "high availability is off; see yarn.resourcemanager.ha.enabled",
            (_, RequestSource::Zkfc) => "heddle holds its own election, and takes no orders from a failover controller",
            (Some(ha), RequestSource::User) if ha.is_automatic => {
                "failover is automatic; add --forcemanual to overrule it"
            }
            (Some(ha), _) => return Ok(ha),
        };
        Err(Exception::new(class::ACCESS_CONTROL, refusal))
    }

    /// The time allowed lets the session of a dead leader run out. A live one is never pushed aside.
    async fn activate(&self, ha: &HaSettings) -> Result<(), Exception> {
        let end = Instant::now() + 2 * ha.zookeeper.session_timeout;
        self.0.wish.send_if_modified(|wish| {
            let is_new = *wish != Wish::Lead;
            if is_new {
                *wish = if ha.is_automatic { Wish::Lead } else { Wish::LeadBy(end) };
            }
            is_new
        });
        let mut role = self.0.role.subscribe();
        if timeout_at(end, role.wait_for(|role| matches!(role, Role::Active(_)))).await.is_ok() {
            return Ok(());
        }
        let cause = match &*role.borrow() {
            Role::Standby(Some(leader)) => format!("{} is active; make that one a standby first", leader.id),
            _ => format!("{} has not become active in time; its log says why", ha.id),
        };
        Err(Exception::new(class::SERVICE_FAILED, cause))
    }
}
