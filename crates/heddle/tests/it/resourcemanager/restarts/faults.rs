//! `kill -9` at seeded moments, under a load that keeps its own record.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use heddle_model::{ApplicationId, ContainerId};
use heddle_testkit::Site;
use heddle_wire::proto::{self, ApplicationState, ContainerState, NodeAction};
use heddle_wire::protocols::{client, master, tracker};
use heddle_wire::{Auth, Client, RpcError};
use nix::sys::signal::Signal;
use tokio::sync::Mutex;

use super::super::{CLIENT, MASTER, Manager, TRACKER, size, start_daemon, user};

const KILLS: u64 = 200;
const NODES: usize = 4;
const NODE_MB: i64 = 6144;
const JOBS_AT_ONCE: usize = 6;

/// What the ResourceManager has acknowledged and granted, through all its restarts.
#[derive(Default)]
struct Record {
    submitted: BTreeSet<ApplicationId>,
    ended: BTreeMap<ApplicationId, ApplicationState>,
    /// Asked to end. Their containers that no node has reported are given up at once, as in YARN.
    ending: BTreeSet<ApplicationId>,
    granted: BTreeSet<ContainerId>,
    nodes: [NodeRecord; NODES],
    /// Containers that a node handed to a later ResourceManager than granted them.
    handed_over: usize,
}

#[derive(Default)]
struct NodeRecord {
    /// The ResourceManager that it last registered with. It starts only that one's containers.
    epoch: Option<u64>,
    /// With their memory.
    running: BTreeMap<ContainerId, i64>,
    handed_over: BTreeSet<ContainerId>,
    ended: BTreeSet<ContainerId>,
}

/// One run of the ResourceManager. Each node and user ends with the first call that goes unanswered.
struct Epoch<'a> {
    manager: &'a Manager,
    record: &'a Mutex<Record>,
    number: u64,
}

/// A job goes on from one epoch to the next.
struct Job {
    id: ApplicationId,
    token: Option<proto::Token>,
    calls_left: u32,
}

impl Epoch<'_> {
    fn connect(&self, (protocol, key): (&'static heddle_wire::Protocol, &str), auth: Auth) -> Client {
        Client::new(self.manager.files.site().get(key), protocol, auth).with_timeout(Duration::from_secs(120))
    }

    async fn run_node(&self, node: usize) -> Result<(), RpcError> {
        let (mut client, mut rng) = (self.connect(TRACKER, user("yarn")), fastrand::Rng::with_seed(self.number));
        let node_id = Some(proto::NodeId { host: Some(format!("127.64.0.{}", node + 1)), port: Some(9) });
        let registration = proto::RegisterNodeManagerRequest {
            node_id: node_id.clone(),
            resource: size(NODE_MB),
            container_statuses: self.record.lock().await.hand_over(node, self.number),
            ..Default::default()
        };
        assert_eq!(client.call(&tracker::REGISTER, &registration).await?.node_action(), NodeAction::Normal);
        let health = Some(proto::NodeHealthStatus { is_node_healthy: Some(true), ..Default::default() });
        let mut status =
            proto::NodeStatus { node_id, response_id: Some(0), node_health_status: health, ..Default::default() };
        loop {
            status.containers_statuses = self.record.lock().await.nodes[node].statuses();
            let request = proto::NodeHeartbeatRequest { node_status: Some(status.clone()), ..Default::default() };
            let reply = client.call(&tracker::HEARTBEAT, &request).await?;
            assert_eq!(reply.node_action(), NodeAction::Normal);
            status.response_id = reply.response_id;
            self.record.lock().await.nodes[node].apply(&reply, &mut rng);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    async fn run_user(&self, job: &mut Option<Job>) -> Result<(), RpcError> {
        let mut client = self.connect(CLIENT, user("ann"));
        loop {
            let running = match job {
                Some(running) => running,
                None => job.insert(self.submit(&mut client).await?),
            };
            let (id, state) = (running.id, self.run(running, &mut client).await?);
            self.record.lock().await.ended.insert(id, state);
            *job = None;
        }
    }

    async fn submit(&self, client: &mut Client) -> Result<Job, RpcError> {
        let application_id = client.call(&client::GET_NEW_APPLICATION, &proto::Empty {}).await?.application_id;
        let context =
            proto::ApplicationSubmissionContext { application_id, unmanaged_am: Some(true), ..Default::default() };
        let request = proto::SubmitApplicationRequest { application_submission_context: Some(context) };
        client.call(&client::SUBMIT_APPLICATION, &request).await?;
        let id: ApplicationId = application_id.unwrap().try_into().unwrap();
        assert!(self.record.lock().await.submitted.insert(id), "{id} was issued twice");
        Ok(Job { id, token: None, calls_left: 1 + id.sequence.cast_unsigned() % 7 })
    }

    /// Returns the final state that was acknowledged.
    async fn run(&self, job: &mut Job, client: &mut Client) -> Result<ApplicationState, RpcError> {
        let application_id = Some(job.id.into());
        if job.token.is_none() {
            let report =
                client.call(&client::GET_APPLICATION_REPORT, &proto::ApplicationRequest { application_id }).await?;
            job.token = report.application_report.unwrap().am_rm_token;
        }
        let mut scheduler = self.connect(MASTER, Auth::Token(job.token.clone().unwrap()));
        if job.calls_left > 0 {
            scheduler.call(&master::REGISTER, &Default::default()).await?;
        }
        let mut request = proto::AllocateRequest { response_id: Some(0), ..Default::default() };
        while job.calls_left > 0 {
            request.ask = vec![heddle_client::Master::ask(3, size(1024 << (job.calls_left % 2)).unwrap(), 0)];
            let reply = scheduler.call(&master::ALLOCATE, &request).await?;
            (request.response_id, job.calls_left) = (reply.response_id, job.calls_left - 1);
            let mut record = self.record.lock().await;
            reply.allocated_containers.iter().for_each(|container| record.start(container, self.number));
        }
        self.record.lock().await.ending.insert(job.id);
        if job.id.sequence % 2 == 0 {
            client
                .call(&client::KILL_APPLICATION, &proto::KillApplicationRequest { application_id, diagnostics: None })
                .await?;
            return Ok(ApplicationState::Killed);
        }
        scheduler.call(&master::FINISH, &Default::default()).await.map(|_| ApplicationState::Finished)
    }
}

impl Record {
    fn events(&self) -> usize {
        self.submitted.len() + self.ended.len() + self.granted.len()
    }

    fn hand_over(&mut self, node: usize, epoch: u64) -> Vec<proto::RecoveredContainer> {
        let node = &mut self.nodes[node];
        (node.epoch, node.handed_over) = (Some(epoch), node.running.keys().copied().collect());
        self.handed_over += node.running.len();
        let recovered = |status: proto::ContainerStatus| proto::RecoveredContainer {
            container_id: status.container_id,
            container_state: status.state,
            container_exit_status: status.exit_status,
            resource: status.capability,
            ..Default::default()
        };
        node.statuses().into_iter().map(recovered).collect()
    }

    fn start(&mut self, container: &proto::Container, epoch: u64) {
        let id: ContainerId = container.id.unwrap().try_into().unwrap();
        assert!(self.granted.insert(id), "{id} was granted twice");
        let host: std::net::Ipv4Addr = container.node_id.as_ref().unwrap().host().parse().unwrap();
        let node = &mut self.nodes[usize::from(host.octets()[3]) - 1];
        assert_eq!(node.epoch, Some(epoch), "{id} is on a node that has not registered");
        node.running.insert(id, container.resource.as_ref().unwrap().memory());
        let counts = |id: &ContainerId| node.handed_over.contains(id) || !self.ending.contains(&id.application());
        let in_use: i64 = node.running.iter().filter(|(id, _)| counts(id)).map(|(_, memory)| memory).sum();
        assert!(in_use <= NODE_MB, "{id} takes its node to {in_use} MB");
    }
}

impl NodeRecord {
    fn statuses(&self) -> Vec<proto::ContainerStatus> {
        let status = |id: ContainerId, state: ContainerState, memory| proto::ContainerStatus {
            container_id: Some(id.into()),
            state: Some(state.into()),
            exit_status: Some(0),
            capability: size(memory),
            ..Default::default()
        };
        let running = self.running.iter().map(|(&id, &memory)| status(id, ContainerState::Running, memory));
        running.chain(self.ended.iter().map(|&id| status(id, ContainerState::Complete, 0))).collect()
    }

    fn apply(&mut self, reply: &proto::NodeHeartbeatResponse, rng: &mut fastrand::Rng) {
        self.ended.clear();
        let is_over = |id: &ContainerId| {
            reply.containers_to_cleanup.contains(&(*id).into())
                || reply.applications_to_cleanup.contains(&id.application().into())
        };
        self.ended.extend(self.running.extract_if(.., |id, _| is_over(id) || rng.u8(..16) == 0).map(|(id, _)| id));
    }
}

/// Returns once the daemon is dead and every node and user has noticed.
async fn load_and_kill(epoch: &Epoch<'_>, jobs: &mut [Option<Job>], rng: &mut fastrand::Rng) {
    let events = async || epoch.record.lock().await.events();
    let (last_event, then) = (events().await + rng.usize(..40), Duration::from_micros(rng.u64(..2000)));
    let killer = async {
        while events().await < last_event {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        std::thread::sleep(then);
        epoch.manager.daemon.signal(Signal::SIGKILL);
    };
    let unanswered = |outcome| assert!(matches!(outcome, Err(RpcError::Unanswered { .. })), "{outcome:?}");
    let nodes = join_all((0..NODES).map(async |node| unanswered(epoch.run_node(node).await)));
    let users = join_all(jobs.iter_mut().map(async |job| unanswered(epoch.run_user(job).await)));
    tokio::join!(killer, nodes, users);
}

#[test]
fn nothing_acknowledged_is_lost_in_two_hundred_kills() {
    let mut manager = Manager::start(&Site::default().set("yarn.resourcemanager.max-completed-applications", 100_000));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (record, mut jobs, mut rng) = (Mutex::default(), [const { None }; JOBS_AT_ONCE], fastrand::Rng::with_seed(8));
    for number in 0..KILLS {
        runtime.block_on(load_and_kill(&Epoch { manager: &manager, record: &record, number }, &mut jobs, &mut rng));
        manager.daemon.wait();
        // Some kills come during the recovery itself.
        if rng.u8(..8) == 0 {
            manager.daemon = start_daemon(&manager.files, "resourcemanager");
            std::thread::sleep(Duration::from_millis(rng.u64(..80)));
            manager.kill();
        }
        manager.start_again();
    }

    let record = record.into_inner();
    let reports = manager.applications();
    let state = |report: &proto::ApplicationReport| {
        (report.application_id.unwrap().try_into().unwrap(), report.yarn_application_state())
    };
    let states: BTreeMap<ApplicationId, _> = reports.iter().map(state).collect();
    record.submitted.iter().for_each(|id| assert!(states.contains_key(id), "{id} is gone"));
    record.ended.iter().for_each(|(id, state)| assert_eq!(states[id], *state, "{id}"));
    let work = [record.ended.len(), record.granted.len(), record.handed_over];
    assert!(work.iter().all(|&count| count > 200), "the load did too little to prove anything: {work:?}");
}
