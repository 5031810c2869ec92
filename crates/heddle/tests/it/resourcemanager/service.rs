//! What the units in `systemd/` expect of the daemons.

use std::os::unix::net::UnixDatagram;

use heddle_testkit::{Daemon, Site, StockCluster, wait_until};
use heddle_wire::proto::NodeState;
use nix::sys::signal::Signal;

use super::{Manager, heddle_on};

fn start_as_service(files: &StockCluster, command: &str) -> Daemon {
    let path = files.dir().join("notify");
    drop(std::fs::remove_file(&path));
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_nonblocking(true).unwrap();
    let log = files.dir().join(format!("{command}.log"));
    let mut daemon = Daemon::start(heddle_on(files, &[command]).env("NOTIFY_SOCKET", path), &log);
    let mut said = [0; 64];
    daemon.wait_until("READY=1", |_| socket.recv(&mut said).is_ok_and(|length| said[..length] == *b"READY=1"));
    daemon
}

fn assert_stops(daemon: &mut Daemon) {
    assert_eq!(daemon.stop(Signal::SIGTERM).code(), Some(0));
}

#[test]
fn each_daemon_says_when_it_is_ready_and_ends_with_0_on_sigterm() {
    let files = StockCluster::configure(&Site::default());
    assert_stops(&mut start_as_service(&files, "nodemanager"));

    let mut manager = Manager { daemon: start_as_service(&files, "resourcemanager"), files };
    let is_there = |manager: &Manager| manager.nodes().iter().any(|node| node.node_state() == NodeState::Running);
    let mut node = start_as_service(&manager.files, "nodemanager");
    wait_until("the node to register", || is_there(&manager));
    assert_stops(&mut node);
    assert!(!is_there(&manager));

    node = start_as_service(&manager.files, "nodemanager");
    wait_until("the node to register again", || is_there(&manager));
    assert_stops(&mut manager.daemon);
    assert_stops(&mut node);
}
