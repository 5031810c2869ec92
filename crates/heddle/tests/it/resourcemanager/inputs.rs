//! Calls and settings that must be refused, with the cause.

use std::net::{TcpListener, TcpStream};

use heddle_testkit::{Daemon, Site, StockCluster, allow_many_open_files, status_kilobytes};
use heddle_wire::protocols::master;
use heddle_wire::{Auth, class, proto};

use super::{CLIENT, MASTER, Manager, assert_refused, heddle_on, size, start_daemon, user};

#[test]
fn a_port_in_use_is_named_with_its_key() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, key) = (taken.local_addr().unwrap(), "yarn.resourcemanager.admin.address");
    let files = StockCluster::configure(&Site::default().set(key, address));
    let mut daemon = start_daemon(&files, "resourcemanager");
    assert!(!daemon.wait().success());
    assert!(daemon.log().contains(&format!("cannot listen on {address} ({key})")), "{}", daemon.log());
}

#[test]
fn a_daemon_that_logs_only_errors_still_serves() {
    let files = StockCluster::configure(&Site::default());
    let log = files.dir().join("quiet.log");
    let mut daemon = Daemon::start(heddle_on(&files, &["resourcemanager"]).env("HEDDLE_LOG", "error"), &log);
    files.wait_for_ports(&mut daemon, &[CLIENT.1]);
    let manager = Manager { daemon, files };
    assert_eq!(manager.submit(user("ann"), manager.context()).unwrap().user(), "ann");
}

#[test]
fn a_bad_submission_leaves_nothing_behind() {
    let manager = Manager::start(&Site::default());
    let good = manager.context();
    let refused = |spoil: fn(&mut proto::ApplicationSubmissionContext), class, words| {
        let launch = Some(Default::default());
        let mut context = good.clone();
        (context.unmanaged_am, context.am_container_spec, context.resource) = (None, launch, size(1024));
        spoil(&mut context);
        assert_refused(manager.submit(user("ann"), context), class, words);
    };
    refused(|bad| bad.application_name = Some("n".repeat(5 << 20)), class::YARN, "name is 5242880 bytes long");
    refused(|bad| bad.queue = Some("a\nb".into()), class::YARN, "control character");
    refused(|bad| bad.application_tags = vec!["t".into(); 11], class::YARN, "max-tags");
    refused(|bad| bad.application_id = None, class::YARN, "no application id");
    refused(|bad| bad.am_container_spec = None, class::YARN, "no launch context");
    refused(|bad| bad.am_container_spec.as_mut().unwrap().tokens = Some("junk".into()), class::YARN, "HDTS");
    refused(|bad| bad.reservation_id = Some(proto::Empty {}), class::YARN, "reservation system");
    refused(|bad| bad.resource = None, class::INVALID_RESOURCE_REQUEST, "no size");
    refused(|bad| bad.resource = size(-1), class::INVALID_RESOURCE_REQUEST, "-1 is not a possible amount");
    refused(|bad| bad.resource = size(9000), class::INVALID_RESOURCE_REQUEST, "maximum-allocation");
    assert_refused(manager.report(user("ann"), good.application_id), class::APPLICATION_NOT_FOUND, "knows no");
}

#[test]
fn a_bad_allocate_does_not_disturb_the_next() {
    let manager = Manager::start(&Site::default());
    let auth = Auth::Token(manager.submit(user("ann"), manager.context()).unwrap().am_rm_token.unwrap());
    let allocate = |request| manager.call(MASTER, auth.clone(), &master::ALLOCATE, request);
    assert_refused(allocate(Default::default()), class::MASTER_NOT_REGISTERED, "has not registered");
    manager.call(MASTER, auth.clone(), &master::REGISTER, Default::default()).unwrap();

    let asking = |place: String, capability| proto::AllocateRequest {
        ask: vec![proto::ResourceRequest { resource_name: Some(place), capability, ..Default::default() }],
        ..Default::default()
    };
    assert_refused(allocate(asking("*".into(), size(i64::MAX))), class::INVALID_RESOURCE_REQUEST, "possible amount");
    assert_refused(allocate(asking("h".repeat(1 << 20), size(1))), class::INVALID_RESOURCE_REQUEST, "limit is 255");
    let constrained = proto::AllocateRequest { scheduling_requests: vec![proto::Empty {}], ..Default::default() };
    assert_refused(allocate(constrained), class::YARN, "does not support scheduling requests");
    assert_eq!(allocate(Default::default()).unwrap().response_id(), 1);
}

#[test]
fn impossible_nodes_are_turned_away() {
    let manager = Manager::start(&Site::default());
    assert_refused(manager.register_node("127.0.0.2", -4096), class::YARN, "possible amount");
    assert_refused(manager.register_node("a\u{1b}[2J", 4096), class::YARN, "control character");
    let small = manager.register_node("127.0.0.2", 100).unwrap();
    assert_eq!((small.node_action(), small.nm_token_master_key), (proto::NodeAction::Shutdown, None));
    assert_eq!(manager.nodes(), []);
}

#[test]
fn thousands_of_idle_connections_cost_little_and_block_no_one() {
    const CONNECTIONS: u64 = 3000;
    allow_many_open_files();
    let manager = Manager::start(&Site::default());
    manager.context();
    let before = status_kilobytes(manager.daemon.pid(), "VmRSS").unwrap();

    let address = manager.files.site().get(CLIENT.1);
    let connect = |_| TcpStream::connect(address).expect("this test needs a `ulimit -Hn` of 4096");
    let _idle: Vec<_> = (0..CONNECTIONS).map(connect).collect();
    manager.context();
    let each = status_kilobytes(manager.daemon.pid(), "VmRSS").unwrap().saturating_sub(before) / CONNECTIONS;
    assert!(each <= 8, "{each} kB for each connection");
}
