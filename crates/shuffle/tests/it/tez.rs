use std::fs;
use std::os::unix::fs::symlink;

use heddle_config::ShuffleDialect::Tez;

use crate::node::Node;

#[test]
fn a_range_has_its_count_then_its_headers_then_its_bytes() {
    let node = Node::start(Tez);
    node.write("dag_2/output/a", &[b"zero", b"one", b"", b"three"]);
    node.write("dag_2/output/b", &[b"0", b"", b"", b""]);
    let a = b"\x03\x01a\x03\x04\x01\x01a\0\x01\x02\x01a\x05\x06\x03onethree";
    let b = b"\x03\x01b\0\x01\x01\x01b\0\x01\x02\x01b\0\x01\x03";
    assert_eq!(node.get("dag=2&reduce=1-3&map=a,b").body, [&a[..], b].concat());
    assert_eq!(node.get("dag=2&reduce=0&map=b").body, b"\x01\x01b\x01\x02\x000");
    node.get("reduce=0&map=b").assert_says(400, "`dag`");
    node.get("dag=2&reduce=3-1&map=b").assert_says(400, "`reduce`");
}

#[test]
fn a_lost_output_is_reported_in_its_place() {
    let node = Node::start(Tez);
    node.write("dag_1/output/a", &[b"zero"]);
    let answer = node.get("dag=1&reduce=0&map=a,lost,a");
    answer.assert_says(200, "DISK_ERROR_EXCEPTION: the output of lost");
    assert!(answer.body.starts_with(b"\x01\x01a\x04\x05\0zero\x01") && answer.body.ends_with(&[0xff; 3]));
}

#[test]
fn deletions_take_an_attempt_a_vertex_or_a_dag_and_nothing_else() {
    let node = Node::start(Tez);
    let outputs = [
        "dag_1/output/attempt_17_0003_1_00_000000_1_10002",
        "dag_1/output/attempt_17_0003_1_00_000000_10_10002",
        "dag_1/output/attempt_17_0003_1_01_000000_0_10002",
        "dag_11/output/attempt_17_0003_11_00_000000_0_10002",
    ];
    outputs.iter().for_each(|output| node.write(output, &[b"zero"]));
    symlink(node.path(0, "dag_11"), node.path(0, "dag_1/link")).unwrap();
    let left = || outputs.map(|output| (0..2).filter(|disk| node.path(*disk, output).exists()).count());

    let unsigned = node.request("dagAction=delete&dag=1").replace("UrlHash", "Other");
    assert_eq!((node.connect().send(unsigned).answer().status, left()), (401, [2; 4]));
    for (query, expected) in [
        ("taskAttemptAction=delete&dag=1&map=attempt_17_0003_1_00_000000_1", [0, 2, 2, 2]),
        ("vertexAction=delete&dag=1&vertex=00", [0, 0, 2, 2]),
        ("dagAction=delete&dag=1", [0, 0, 0, 2]),
        ("dagAction=delete&dag=1", [0, 0, 0, 2]),
    ] {
        assert_eq!((node.get(query).status, left()), (200, expected), "{query}");
    }
    assert_eq!(fs::read_dir(node.path(0, "")).unwrap().count(), 1);
}

#[test]
fn a_range_whose_headers_outgrow_the_buffer_arrives_whole() {
    let node = Node::start(Tez);
    node.write("dag_1/output/m", &[&b"x"[..]; 30_000]);
    let mut fetcher = node.connect();
    let body = fetcher.send(node.request("dag=1&reduce=0-29999&map=m")).answer().body;
    let (headers, data) = body.split_at(body.len() - 30_000);
    assert!(headers.starts_with(b"\x8e\x75\x30\x01m\x01\x02\0") && headers.ends_with(b"\x01m\x01\x02\x8e\x75\x2f"));
    assert!(data == [b'x'; 30_000] && fetcher.is_closed());
}
