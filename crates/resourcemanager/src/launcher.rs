//! Starting and stopping masters on their nodes.

use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::{MasterLaunch, NodeAddress};
use heddle_model::{AttemptId, ContainerId, Name};
use heddle_wire::protocols::containers;
use heddle_wire::{Auth, Client, Credentials, CredentialsError, Exception, RpcError, proto};
use prost::{DecodeError, Message};
use tokio::time::{Instant, sleep};

use crate::encode::{Encoder, grants};
use crate::inbox::Core;

/// Long enough for a node to restart. After that, the next attempt tries another.
const RETRY_FOR: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum LaunchError {
    Context(#[from] DecodeError),
    Credentials(#[from] CredentialsError),
    Call(#[from] RpcError),
}

pub(crate) struct Launcher {
    pub core: Arc<Core>,
    pub encoder: Arc<Encoder>,
}

impl Launcher {
    pub(crate) async fn start_master(self: Arc<Self>, launch: Box<MasterLaunch>) {
        let attempt = launch.grant.id.attempt;
        self.core.journal.wait_for(launch.record).await;
        let outcome = self.start_with_retries(&launch).await.map_err(|error| error.to_string());
        let report = self.core.run(move |cluster| match outcome {
            Ok(()) => cluster.master_launched(attempt),
            Err(cause) => cluster.master_launch_failed(attempt, &cause),
        });
        report.await;
    }

    /// It also succeeds if the master is no longer wanted.
    async fn start_with_retries(&self, launch: &MasterLaunch) -> Result<(), LaunchError> {
        let (grant, attempt) = (&launch.grant, launch.grant.id.attempt);
        let start = proto::StartContainerRequest {
            container_launch_context: Some(self.launch_context(launch)?),
            container_token: grants::container(&self.encoder, grant).container_token,
        };
        let request = proto::StartContainersRequest { start_container_request: vec![start] };
        let mut client = self.client_for(attempt, &grant.node, &grant.owner.user);
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        // The wait for the store can be long, and so can a node's restart.
        while self.core.run(move |cluster| cluster.is_current_attempt(attempt)).await {
            let error = match client.call(&containers::START, &request).await {
                Ok(mut response) => match response.failed_requests.pop() {
                    None => break,
                    Some(failure) => Exception::from(failure.exception.unwrap_or_default()).into(),
                },
                Err(error) => error,
            };
            if !error.is_transient() || began.elapsed() >= RETRY_FOR {
                return Err(error.into());
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(())
    }

    /// What was submitted, with the master's token and the variables that masters expect.
    fn launch_context(&self, launch: &MasterLaunch) -> Result<proto::ContainerLaunchContext, LaunchError> {
        let attempt = launch.grant.id.attempt;
        let mut context = proto::ContainerLaunchContext::decode(launch.launch.clone())?;
        let mut credentials = Credentials::decode(context.tokens())?;
        let token = self.encoder.keys.master_token(attempt);
        // A launcher such as Oozie passes its own credentials on, and the new master must not pick that token.
        credentials.tokens.retain(|_, inherited| inherited.kind != token.kind);
        credentials.tokens.insert(String::new(), token);
        context.tokens = Some(credentials.encode());

        let variables = [
            ("APPLICATION_WEB_PROXY_BASE", format!("/proxy/{}", attempt.application)),
            ("APP_SUBMIT_TIME_ENV", self.core.clock.to_wire(launch.submitted).to_string()),
        ];
        for (name, value) in variables {
            context.environment.retain(|entry| entry.key() != name);
            context.environment.push(proto::StringEntry { key: Some(name.to_owned()), value: Some(value) });
        }
        Ok(context)
    }

    pub(crate) async fn stop_master(self: Arc<Self>, container: ContainerId, node: Arc<NodeAddress>, user: Name) {
        let request = proto::ContainersRequest { container_id: vec![container.into()] };
        if let Err(error) = self.client_for(container.attempt, &node, &user).call(&containers::STOP, &request).await {
            tracing::debug!("{container} is left to its node's next heartbeat: {error}");
        }
    }

    fn client_for(&self, attempt: AttemptId, node: &NodeAddress, user: &str) -> Client {
        Client::new(&node.id, &containers::PROTOCOL, Auth::Token(self.encoder.keys.node_token(attempt, &node.id, user)))
    }
}
