//! The HTTP ports, which stay open through every change of role.

use std::net::SocketAddr;
use std::sync::Arc;

use heddle_config::{Address, ResourceManagerSettings};
use heddle_http::{Server, Token};
use heddle_model::Timestamp;
use heddle_wire::BindError;
use tokio::sync::watch;

use super::site::Site;
use super::{active, standby};
use crate::ports::Ports;
use crate::reloadable::Reloadable;
use crate::role::Role;
use crate::users::Users;

const YARNS_PORT: u16 = 8088;

pub(crate) struct WebServer {
    pages: Server,
    proxy: Server,
    pub(crate) address: Address,
}

impl WebServer {
    pub(crate) fn bind(settings: &ResourceManagerSettings, address: SocketAddr) -> Result<Self, BindError> {
        let http = &settings.http;
        let hosts = [&*settings.web.address.host, &settings.client.address.host];
        let bind = |port, key| {
            Server::bind(SocketAddr::new(address.ip(), port), key, &hosts, &settings.authentication, http)
                .map(Server::with_proxy_users)
        };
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
    pub(crate) async fn serve(
        self,
        mut roles: watch::Receiver<Role>,
        users: Arc<Reloadable<Users>>,
        rpc: Ports<SocketAddr>,
    ) {
        let started = Timestamp(jiff::Timestamp::now().as_millisecond());
        loop {
            let role = roles.borrow_and_update().clone();
            let serving = async {
                match role {
                    Role::Active(operations, _) => {
                        let site = Site {
                            clock: operations.clock(),
                            operations,
                            users: users.clone(),
                            address: self.address.clone(),
                            proxy: self.proxy.address(),
                            rpc_ports: [rpc.client, rpc.scheduler, rpc.tracker, rpc.admin]
                                .map(|address| address.port()),
                            history: Default::default(),
                        };
                        active::serve(&self.pages, &self.proxy, Arc::new(site)).await;
                    }
                    Role::Standby(leader) => {
                        standby::serve(&self.pages, &self.proxy, users.clone(), started, leader).await
                    }
                }
            };
            tokio::select! {
                Ok(()) = roles.changed() => {}
                () = serving => return,
            }
        }
    }
}
