//! The HTTP ports, and what the shell does for them.

use std::net::SocketAddr;
use std::sync::Arc;

use super::{Backend, Facts, Pending, Work};
use heddle_cluster::{ApplicationReport, Submission};
use heddle_config::{Address, ResourceManagerSettings};
use heddle_http::{Server, Token};
use heddle_model::{Caller, Name, Timestamp};
use heddle_wire::{Exception, proto};
use tokio::sync::watch;

use crate::ha::Role;
use crate::shell::Shell;
use crate::translate::submission;
use crate::{Ports, StartError};

const YARNS_PORT: u16 = 8088;

pub(crate) struct Web {
    pages: Server,
    proxy: Server,
    pub(crate) address: Address,
}

impl Web {
    pub(crate) fn bind(settings: &ResourceManagerSettings) -> Result<Self, StartError> {
        let (address, http) = (settings.web.resolve()?, &settings.http);
        let hosts = [&*settings.web.address.host, &settings.client.address.host];
        let bind =
            |port, key| Server::bind(SocketAddr::new(address.ip(), port), key, &hosts, &settings.authentication, http);
        let pages = bind(address.port(), "yarn.resourcemanager.webapp.address")?;
        let proxy_port = http.proxy_port.unwrap_or(if address.port() == YARNS_PORT { YARNS_PORT + 1 } else { 0 });
        let proxy = bind(proxy_port, "heddle.web.proxy-port")?;
        let token_file = &settings.authentication.web_token_file;
        let token = Token::keep(token_file).inspect_err(|error| {
            tracing::warn!("no token will open REST to changes, as {} is unusable: {error}", token_file.display());
        });
        Ok(Self { address: pages.advertised(&settings.web.address), pages: pages.with_token(token.ok()), proxy })
    }

    /// A change of role closes every connection, and keeps the ports.
    pub(crate) async fn serve(self, mut roles: watch::Receiver<Role>, rpc: Ports<SocketAddr>) {
        let started = Timestamp(jiff::Timestamp::now().as_millisecond());
        loop {
            let role = roles.borrow_and_update().clone();
            let serving = async {
                match role {
                    Role::Active(active) => self.lead(active.shell, rpc).await,
                    Role::Standby(leader) => super::stand_by(&self.pages, &self.proxy, started, leader).await,
                }
            };
            tokio::select! {
                Ok(()) = roles.changed() => {}
                () = serving => return,
            }
        }
    }

    async fn lead(&self, shell: Arc<Shell>, rpc: Ports<SocketAddr>) {
        let facts = Facts {
            address: self.address.clone(),
            rpc_ports: [rpc.client, rpc.scheduler, rpc.tracker, rpc.admin].map(|address| address.port()).into(),
            started: shell.core.clock.started(),
            scheduler: shell.scheduler,
            types: shell.types().clone(),
        };
        super::serve(&self.pages, &self.proxy, shell, facts).await;
    }
}

impl Backend for Shell {
    fn run(&self, work: Work) -> Pending<'_, ()> {
        Box::pin(self.core.run(work))
    }

    fn identify(&self, user: Name) -> Pending<'_, Caller> {
        Box::pin(async move { Caller { groups: self.users.get().groups_of(&user).await, user } })
    }

    fn read_submission(&self, context: proto::ApplicationSubmissionContext) -> Result<Submission, Exception> {
        submission::read(context, &self.settings)
    }

    fn log_status(&self, report: &ApplicationReport) -> proto::LogAggregationStatus {
        self.uploads.status(report, self.now())
    }

    fn now(&self) -> Timestamp {
        self.core.clock.now()
    }

    fn skew(&self) -> i64 {
        self.core.clock.skew()
    }
}
