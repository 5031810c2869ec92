use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use heddle_security::MasterKey;
use heddle_testkit::{FRUGAL, hadoop_jars, is_alive, java_classes, jvm_turn, set_mode};
use heddle_wire::protocols::containers;
use heddle_wire::{class, proto};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Cluster, assert_refused, bind, container, eventually, shell, until};

const NAMES: &str = "yarn.nodemanager.aux-services";

fn naming(service: &str, data: &'static [u8], script: &str) -> proto::ContainerLaunchContext {
    let service_data = vec![proto::BytesEntry { key: Some(service.into()), value: Some(data.into()) }];
    proto::ContainerLaunchContext { service_data, ..shell(script) }
}

async fn metadata(cluster: &Cluster) -> Vec<proto::BytesEntry> {
    cluster.master().0.call(&containers::START, &Default::default()).await.unwrap().services_meta_data
}

pub async fn port_of(cluster: &Cluster) -> u16 {
    u32::from_be_bytes(metadata(cluster).await[0].value().try_into().unwrap()) as u16
}

/// A container that leaves the output that [`fetch`] asks for.
pub fn mapping(service: &str) -> proto::ContainerLaunchContext {
    // One partition of four bytes, and the checksum of that.
    let index = r"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\4\0\0\0\0\xf9\x40\x5f\x35";
    let script = format!(
        "echo $NM_AUX_SERVICE_{service}; mkdir -p ../output/m; cd ../output/m; printf data >file.out; printf '{index}' >file.out.index"
    );
    naming(service, b"\x02id\x06secret\0\0", &script)
}

pub fn fetch(port: u16) -> String {
    let target = "/mapOutput?job=job_7_0001&reduce=0&map=m";
    let hash = BASE64_STANDARD.encode(MasterKey::new(0, b"secret").sign(format!("{port}{target}").as_bytes()));
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET {target} HTTP/1.1\r\nUrlHash: {hash}\r\nname: mapreduce\r\nversion: 1.0.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[tokio::test]
async fn a_shuffle_serves_what_a_container_wrote_until_its_application_ends() {
    let class = ("yarn.nodemanager.aux-services.mine.class", "org.apache.hadoop.mapred.ShuffleHandler");
    let mut cluster = Cluster::with(&[(NAMES, "mine"), class, ("mapreduce.shuffle.port", "0")]).await;
    let [entry] = &metadata(&cluster).await[..] else { panic!("there is one service") };
    let port = port_of(&cluster).await;

    cluster.run(container(1), mapping("mine")).await;
    assert_eq!(
        (entry.key(), cluster.log(container(1), "stdout").trim()),
        ("mine", &*BASE64_STANDARD.encode(entry.value()))
    );
    assert!(fetch(port).ends_with("\x01m\x04\x04\0data"), "{}", fetch(port));

    cluster.finish_application().await;
    assert!(fetch(port).contains("no secret"));
    cluster.shut_down().await;
}

#[tokio::test]
async fn a_taken_port_names_its_key() {
    let (dir, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    let error = bind(dir.path(), "127.0.0.1:1", &[(NAMES, "tez_shuffle"), ("tez.shuffle.port", &port)]).err().unwrap();
    assert!(error.to_string().contains("set by tez.shuffle.port"), "{error}");
}

#[tokio::test]
async fn a_service_that_cannot_run_fails_only_the_containers_that_name_it() {
    let cluster = Cluster::with(&[(NAMES, "bare,java"), ("yarn.nodemanager.aux-services.java.class", "a.B")]).await;
    for (service, cause) in [("bare", "bare.class is not set"), ("java", "trusted-networks"), ("other", NAMES)] {
        let outcome = cluster.master().start(cluster.token(container(1)), naming(service, b"", "true")).await;
        assert_refused(outcome, class::INVALID_AUX_SERVICE, cause);
    }
    assert_eq!(cluster.run(container(1), shell("true")).await.exit_status(), 0);
}

/// A node with the services `recorder` and `absent`. Under root their JVM is another user's, who may not reach the peers.
async fn with_java(options: &str) -> Cluster {
    let dir = tempfile::tempdir().unwrap();
    set_mode(dir.path(), 0o755);
    let share = |source: &Path, name: &str| {
        fs::create_dir(dir.path().join(name)).unwrap();
        for file in fs::read_dir(source).unwrap().map(Result::unwrap) {
            let shared = dir.path().join(name).join(file.file_name());
            fs::hard_link(file.path(), &shared).or_else(|_| fs::copy(file.path(), &shared).map(drop)).unwrap();
        }
        format!("{}/{name}/", dir.path().display())
    };
    let (jars, classes) =
        (share(&hadoop_jars(), "jars"), share(&java_classes("tests/java/services/Recorder.java", &[]), "own"));
    let group = nix::unistd::Group::from_gid(1.into()).unwrap().unwrap().name;
    let settings = [
        (NAMES, "absent,recorder"),
        ("yarn.nodemanager.aux-services.absent.class", "no.Such"),
        ("yarn.nodemanager.aux-services.recorder.class", "Recorder"),
        ("yarn.nodemanager.aux-services.recorder.classpath", &classes),
        ("heddle.nodemanager.aux-services.classpath", &format!("{jars}*")),
        ("heddle.nodemanager.aux-services.java-opts", options),
        ("heddle.nodemanager.aux-services.user", "daemon"),
        ("yarn.nodemanager.linux-container-executor.group", &group),
        ("heddle.security.trusted-networks", "127.0.0.0/8"),
        ("yarn.nodemanager.hostname", "127.0.0.1"),
        ("recorder.title", "on ${yarn.nodemanager.hostname}"),
    ];
    Cluster::in_dir(dir, &settings).await
}

#[tokio::test]
async fn a_java_service_hears_of_the_nodes_work_and_again_after_its_jvm_is_killed() {
    let _turn = jvm_turn();
    let mut cluster = with_java(&FRUGAL.join(" ")).await;
    let path = cluster.path("local/aux-services/state/recorder/events");
    let recorded = || fs::read_to_string(&path).unwrap().lines().map(String::from).collect::<Vec<_>>();
    let pid_in = |line: &str| line.split(' ').nth(1).unwrap().parse::<u32>().unwrap();
    let (application, first) = ("application_7_0001 ada key", "container_7_0001_01_000001 TASK 512");

    let [entry] = &metadata(&cluster).await[..] else { panic!("one service has started") };
    assert_eq!((entry.key(), entry.value()), ("recorder", &b"on 127.0.0.1"[..]));
    let absent = cluster.master().start(cluster.token(container(1)), naming("absent", b"", "true")).await;
    assert_refused(absent, class::INVALID_AUX_SERVICE, "ClassNotFoundException: no.Such. Add its jar to");

    cluster.launch(container(1), naming("recorder", b"key", "echo up; sleep 600")).await;
    until("the launch", || !cluster.log(container(1), "stdout").is_empty()).await;
    assert_eq!(recorded()[1..], [application, first]);
    let old = pid_in(&recorded()[0]);
    assert_ne!(std::os::unix::fs::MetadataExt::uid(&fs::metadata(&path).unwrap()), 0);

    kill(Pid::from_raw(old as i32), Signal::SIGKILL).unwrap();
    let again = eventually("a second JVM to hear it all", || Some(recorded().get(3..6)?.to_vec())).await;
    assert_eq!(again[1..], [application, first]);

    cluster.shut_down().await;
    assert_eq!(recorded()[6..], ["container_7_0001_01_000001 ended", "application_7_0001 finished", "stopped"]);
    assert!(!is_alive(pid_in(&again[0])));
}

#[tokio::test]
async fn a_jvm_that_cannot_start_says_why() {
    let cluster = with_java("-XX:+NoSuchFlag").await;
    let outcome = cluster.master().start(cluster.token(container(1)), naming("recorder", b"", "true")).await;
    assert_refused(outcome, class::INVALID_AUX_SERVICE, "Unrecognized VM option 'NoSuchFlag'");
}
