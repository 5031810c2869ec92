//! What an application's master asks of the ResourceManager.

use heddle_wire::Auth;
use heddle_wire::proto::{self, AllocateRequest, FinalStatus};
use heddle_wire::protocols::master;
use prost::Message;

use crate::backoff::Backoff;
use crate::cluster::{ClientError, Cluster, Failover};

pub struct Master(Failover);

impl Master {
    pub fn new(cluster: &Cluster, token: proto::Token) -> Self {
        Self(cluster.service(|addresses| &addresses.scheduler, &master::PROTOCOL, &Auth::Token(token)))
    }

    /// A row that asks for `count` containers anywhere.
    pub fn ask(count: u32, size: proto::Resource, request_id: i64) -> proto::ResourceRequest {
        proto::ResourceRequest {
            priority: Some(1.into()),
            resource_name: Some("*".to_owned()),
            capability: Some(size),
            num_containers: Some(count.try_into().unwrap_or(i32::MAX)),
            allocation_request_id: Some(request_id),
            ..Default::default()
        }
    }

    /// The first `allocate` after this carries the response id 0.
    pub async fn register(&mut self) -> Result<(), ClientError> {
        let host = nix::unistd::gethostname().ok().and_then(|host| host.into_string().ok());
        let request = proto::RegisterMasterRequest { host, rpc_port: Some(-1), ..Default::default() };
        self.0.call(&master::REGISTER, &request).await.map(drop)
    }

    /// `Reply` is [`proto::AllocateResponse`], or a message with only those of its fields that the caller reads.
    pub async fn allocate<Reply: Message + Default>(
        &mut self,
        request: &AllocateRequest,
    ) -> Result<Reply, ClientError> {
        self.0.call(&master::ALLOCATE.answered_as(), request).await
    }

    /// Takes the token that `allocate` brings when the ResourceManager's key rolls over.
    pub fn renew(&mut self, token: proto::Token) {
        self.0.set_auth(&Auth::Token(token));
    }

    pub async fn finish(&mut self, status: FinalStatus, diagnostics: String) -> Result<(), ClientError> {
        let request = proto::FinishMasterRequest {
            diagnostics: Some(diagnostics),
            tracking_url: None,
            final_application_status: Some(status.into()),
        };
        let backoff = Backoff::start();
        while !self.0.call(&master::FINISH, &request).await?.is_unregistered() {
            backoff.pause().await;
        }
        Ok(())
    }
}
