//! A node that runs nothing, and whose containers end when a script says so.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use heddle_client::Failover;
use heddle_wire::proto::{self, Container, ContainerState, NodeAction};
use heddle_wire::protocols::tracker;

/// Loopback addresses, so that no name is looked up.
const FIRST_HOST: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 1);
/// Masters are unmanaged, so nothing calls a node.
const PORT: i32 = 9;
const KILLED: i32 = 143;

/// The containers that masters have started and their hosts have not yet reported.
#[derive(Clone, Default)]
pub struct Launches(Arc<Mutex<HashMap<String, Vec<Container>>>>);

impl Launches {
    pub(super) fn add(&self, container: Container) {
        let host = container.node_id.as_ref().unwrap().host().to_owned();
        self.0.lock().unwrap().entry(host).or_default().push(container);
    }
}

pub struct Node {
    pub id: proto::NodeId,
    /// Oldest first.
    pub running: Vec<Container>,
    ended: Vec<proto::ContainerStatus>,
    request: proto::NodeHeartbeatRequest,
    launches: Launches,
}

impl Node {
    pub(super) async fn register(
        client: &mut Failover,
        number: u32,
        size: proto::Resource,
        launches: Launches,
    ) -> Self {
        let host = Ipv4Addr::from_bits(FIRST_HOST.to_bits() + number);
        let id = proto::NodeId { host: Some(host.to_string()), port: Some(PORT) };
        let status = proto::NodeStatus {
            node_id: Some(id.clone()),
            response_id: Some(0),
            node_health_status: Some(proto::NodeHealthStatus { is_node_healthy: Some(true), ..Default::default() }),
            ..Default::default()
        };
        let registration = proto::RegisterNodeManagerRequest {
            node_id: Some(id.clone()),
            resource: Some(size),
            node_status: Some(status.clone()),
            nm_version: Some("3.5.0".to_owned()),
            ..Default::default()
        };
        let reply = client.call(&tracker::REGISTER, &registration).await.unwrap();
        assert_eq!(reply.node_action(), NodeAction::Normal, "{}", reply.diagnostics_message());
        let request = proto::NodeHeartbeatRequest {
            node_status: Some(status),
            last_known_container_token_master_key: reply.container_token_master_key,
            last_known_nm_token_master_key: reply.nm_token_master_key,
            ..Default::default()
        };
        Self { id, running: Vec::new(), ended: Vec::new(), request, launches }
    }

    /// Ends the chosen containers with success, which the next heartbeat reports. Returns them.
    pub fn finish(&mut self, chosen: impl FnMut(&Container) -> bool) -> Vec<Container> {
        self.end(0, chosen)
    }

    fn end(&mut self, exit_status: i32, mut chosen: impl FnMut(&Container) -> bool) -> Vec<Container> {
        let ended: Vec<_> = self.running.extract_if(.., |container| chosen(container)).collect();
        self.ended.extend(ended.iter().map(|container| status(container, ContainerState::Complete, Some(exit_status))));
        ended
    }

    /// Returns whether any container started or ended, or was ordered to.
    pub async fn heartbeat(&mut self, client: &mut Failover) -> bool {
        let started = self.launches.0.lock().unwrap().remove(self.id.host()).unwrap_or_default();
        let had_news = !started.is_empty() || !self.ended.is_empty();
        self.running.extend(started);
        let running = self.running.iter().map(|container| status(container, ContainerState::Running, None));
        self.request.node_status.get_or_insert_default().containers_statuses =
            self.ended.drain(..).chain(running).collect();

        let reply = client.call(&tracker::HEARTBEAT, &self.request).await.unwrap();
        assert_eq!(reply.node_action(), NodeAction::Normal, "{}: {}", self.id.host(), reply.diagnostics_message());
        self.request.node_status.get_or_insert_default().response_id = reply.response_id;
        let killed = self.end(KILLED, |container| reply.containers_to_cleanup.contains(&container.id.unwrap()));
        had_news || !killed.is_empty()
    }
}

fn status(container: &Container, state: ContainerState, exit_status: Option<i32>) -> proto::ContainerStatus {
    proto::ContainerStatus { container_id: container.id, state: Some(state.into()), exit_status, ..Default::default() }
}
