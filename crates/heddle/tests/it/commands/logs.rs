use std::fs;

use heddle_testkit::output_of;

use super::{User, assert_contains};

#[test]
fn the_logs_of_a_finished_application_come_from_its_node() {
    let (user, _) = User::with_own_site();
    let [_manager, node] = user.starts_cluster();
    let id = user.submits("done", "default", 1024, r#"printf "one\033[2J\377two"; echo oops >&2; exit 3"#);
    user.finds_ended("FAILED", "FAILED");

    let all = output_of(&mut user.heddle(&["logs", &id])).stdout;
    assert_contains(&String::from_utf8_lossy(&all), "==> stderr of container_");
    let stdout = output_of(&mut user.heddle(&["logs", "-applicationId", &id, "-log_files", "stdout"])).stdout;
    assert_eq!(stdout, b"one\x1b[2J\xfftwo");
    assert_eq!(user.sees(&["logs", &id, "-am", "-1", "-log_files_pattern", "^stdo", "-size", "-3"]), "two");

    let found = &user.parses(&["logs", &id, "-log_files", "stderr"])[0];
    assert_eq!(found["files"][0]["bytes"], 5);
    let (container, node_id) = (found["container"].as_str().unwrap(), found["node"].as_str().unwrap());
    user.sees(&["logs", "-containerId", container, "-logFiles", "stderr", "-out", "saved"]);
    let saved = user.dir.path().join("saved").join(node_id.replace(':', "_")).join(container);
    assert_eq!(fs::read_to_string(saved).unwrap(), "oops\n");

    assert_contains(&user.is_refused(&["logs", &id, "-log_files", "syslog"], 1), "no log file of that name");
    assert_contains(&user.is_refused(&["logs", &id, "-am", "2"], 1), "has had 1 masters");
    assert_contains(&user.is_refused(&["logs", &id, "-size_limit_mb", "0"], 1), "--size_limit_mb is 0");
    drop(node);
    let error = user.is_refused(&["logs", &id], 1);
    assert_contains(&error, "does not answer");
    assert_contains(&error, "in what could be read");
}
