//! Who is calling, whether they may, and the audit log. A standby needs these too.

use std::sync::Arc;

use heddle_http::words::capitals;
use heddle_model::Caller;
use heddle_security::Identity;

use super::error::{OperationError, Outcome};
use crate::reloadable::Reloadable;
use crate::users::Users;

/// The target of an operation that has no narrower one.
pub(crate) const WHOLE_CLUSTER: &str = "cluster";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Channel {
    Rpc,
    Rest,
}

/// One connection's or one request's caller. It is checked on every call, so that a refresh reaches open connections.
pub(crate) struct Access {
    pub(super) users: Arc<Reloadable<Users>>,
    pub(crate) identity: Identity,
    pub(super) channel: Channel,
}

impl Access {
    pub(crate) fn new(users: Arc<Reloadable<Users>>, identity: Identity, channel: Channel) -> Arc<Self> {
        Arc::new(Self { users, identity, channel })
    }

    /// For a call that changes nothing, and so has no audit line of its own.
    pub(crate) async fn check_impersonation(&self) -> Outcome {
        let outcome = self.users.get().check_impersonation(&self.identity).await;
        self.audit_failure("impersonate", &self.identity.user, outcome.map_err(Into::into))
    }

    /// The user with their groups, if whoever acts for them may.
    pub(super) async fn caller(&self) -> Outcome<Caller> {
        let users = self.users.get();
        users.check_impersonation(&self.identity).await?;
        Ok(users.caller(&self.identity.user).await)
    }

    pub(super) fn is_admin(&self, caller: &Caller) -> bool {
        self.users.get().is_admin(caller)
    }

    pub(crate) async fn require_admin(&self, operation: &'static str) -> Outcome {
        let caller = self.caller().await?;
        if self.is_admin(&caller) { Ok(()) } else { Err(OperationError::NotAdmin { user: caller.user, operation }) }
    }

    /// Callers' text is quoted, so that it cannot pass for another field or line.
    pub(crate) fn audit<T>(&self, operation: &str, target: &str, outcome: Outcome<T>) -> Outcome<T> {
        let Identity { user, real_user, address, .. } = &self.identity;
        let real_user = real_user.as_ref().map(|name| format!(" real_user={name:?}")).unwrap_or_default();
        let entry = format_args!(
            "audit: user={user:?}{real_user} ip={address} via={} operation={operation} target={target:?}",
            capitals(self.channel)
        );
        match &outcome {
            Ok(_) => tracing::info!("{entry} result=success"),
            Err(refusal) => tracing::warn!("{entry} result=failure cause={:?}", refusal.to_string()),
        }
        outcome
    }

    pub(crate) fn audit_failure<T>(&self, operation: &str, target: &str, outcome: Outcome<T>) -> Outcome<T> {
        if outcome.is_ok() { outcome } else { self.audit(operation, target, outcome) }
    }
}

/// A call's future is dropped when its caller hangs up. A change must still be completed and audited, so it gets a task.
pub(crate) async fn detached<T: Send + 'static>(
    change: impl Future<Output = Outcome<T>> + Send + 'static,
) -> Outcome<T> {
    tokio::spawn(change).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(OperationError::SteppedDown),
    })
}
