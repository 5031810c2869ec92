//! What this ResourceManager is now, and what it would like to be.

use std::sync::Arc;

use crate::web::Leader;
use heddle_config::ResourceManagerSettings;
use heddle_store::Lease;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::shell::{Current, Shell};
use crate::term::{ActivePorts, Term, TermError};
use crate::users::Users;

#[derive(Clone)]
pub(crate) enum Role {
    Standby(Option<Leader>),
    Active(Active),
}

#[derive(Clone)]
pub(crate) struct Active {
    pub shell: Arc<Shell>,
    pub lease: Lease,
    pub ended: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wish {
    Lead,
    /// An operator waits for the outcome until then.
    LeadBy(Instant),
    StandBy,
    StandByUntil(Instant),
}

impl Wish {
    pub fn is_to_lead(self) -> bool {
        match self {
            Self::Lead => true,
            Self::LeadBy(end) => Instant::now() < end,
            Self::StandBy => false,
            Self::StandByUntil(end) => Instant::now() >= end,
        }
    }
}

pub(crate) struct Seat {
    /// As they were at the start.
    pub settings: ResourceManagerSettings,
    pub role: watch::Sender<Role>,
    pub(super) wish: watch::Sender<Wish>,
    /// For a standby to check its callers by.
    pub(super) users: Current<Users>,
}

impl Seat {
    pub fn new(settings: ResourceManagerSettings) -> Self {
        let is_manual = settings.ha.as_ref().is_some_and(|ha| !ha.is_automatic);
        Self {
            role: watch::Sender::new(Role::Standby(None)),
            wish: watch::Sender::new(if is_manual { Wish::StandBy } else { Wish::Lead }),
            users: Current::new(Users::new(settings.users.clone())),
            settings,
        }
    }

    pub fn active(&self) -> Option<Active> {
        match &*self.role.borrow() {
            Role::Active(active) if active.lease.is_held() => Some(active.clone()),
            _ => None,
        }
    }

    /// This is the active one from the call until the future ends.
    pub fn serve(
        &self,
        term: Term,
        ports: ActivePorts,
        lease: Lease,
        stop: CancellationToken,
    ) -> impl Future<Output = Result<(), TermError>> {
        let active = Active { shell: term.shell.clone(), lease, ended: CancellationToken::new() };
        self.role.send_replace(Role::Active(active.clone()));
        async move {
            let outcome = term.run(ports, active.lease, stop).await;
            self.users.set(Users::new(active.shell.users.get().settings.clone()));
            self.role.send_replace(Role::Standby(None));
            active.ended.cancel();
            outcome
        }
    }

    pub(super) fn follow(&self, leader: Option<Leader>) {
        self.role.send_if_modified(|role| {
            let is_news = !matches!(role, Role::Standby(known) if *known == leader);
            if let Some(Leader { id, .. }) = leader.as_ref().filter(|_| is_news) {
                tracing::info!("standing by, as {id} is active");
            }
            *role = Role::Standby(leader);
            is_news
        });
    }

    /// With automatic failover, only for long enough to let another take over.
    pub(super) fn give_way(&self) {
        self.wish.send_replace(match &self.settings.ha {
            Some(ha) if ha.is_automatic => Wish::StandByUntil(Instant::now() + ha.zookeeper.session_timeout),
            Some(_) => Wish::StandBy,
            None => Wish::Lead,
        });
    }
}
