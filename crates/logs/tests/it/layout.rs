use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use heddle_filesystem::FileSystems;
use heddle_logs::{ApplicationDir, Compression, LogWriter, Store, find_expired, prepare_root};
use heddle_model::{ApplicationId, NodeId, Timestamp};
use tempfile::TempDir;

use crate::{APPLICATION, HEADER};

fn store() -> (TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&FileSystems::default(), dir.path().join("root").to_str().unwrap(), "ada").unwrap();
    (dir, store)
}

fn upload(dir: &ApplicationDir, host: &str, stamp: Option<i64>) {
    let file = dir.create_file(&NodeId { host: host.into(), port: 45 }, stamp.map(Timestamp)).unwrap();
    LogWriter::new(file, Compression::None, &HEADER).unwrap().finish(b"").unwrap().commit().unwrap();
}

#[test]
fn files_have_stocks_paths_and_modes_and_pending_files_are_not_listed() {
    let (temp, store) = store();
    let (dir, node) =
        (ApplicationDir::new(&store, "ada", "logs-tfile", APPLICATION), NodeId { host: "b".into(), port: 1 });
    assert!(dir.create_file(&node, None).is_err(), "a user must not make the root");
    prepare_root(&store, None).unwrap();
    for stamp in [Some(1_000_000), None, Some(900_000)] {
        upload(&dir, "a_1", stamp);
    }
    drop(dir.create_file(&node, None).unwrap());

    let files: Vec<_> = dir.files().unwrap().into_iter().map(|file| format!("{} {}", file.node, file.name)).collect();
    assert_eq!(files, ["a_1:45 a_1_45", "a_1:45 a_1_45_900000", "a_1:45 a_1_45_1000000"]);
    let file = temp.path().join("root/ada/bucket-logs-tfile/0042/application_7_10042/a_1_45");
    let modes: Vec<_> = file.ancestors().take(6).map(|path| path.metadata().unwrap().mode() & 0o7777).collect();
    assert_eq!(modes, [0o640, 0o770, 0o770, 0o770, 0o770, 0o1777]);
}

#[test]
fn only_directories_with_nothing_new_have_expired() {
    let (temp, store) = store();
    prepare_root(&store, None).unwrap();
    let age = |path: &str| {
        let time = UNIX_EPOCH + Duration::from_secs(1);
        File::open(temp.path().join("root").join(path)).unwrap().set_modified(time).unwrap();
    };
    let dirs =
        [1, 2, 3].map(|sequence| ApplicationDir::new(&store, "ada", "s", ApplicationId { sequence, ..APPLICATION }));
    dirs.iter().for_each(|dir| upload(dir, "a", None));
    fs::create_dir(temp.path().join("root/ada/bucket-s/0001/notes")).unwrap();
    for path in [&dirs[0].path, &format!("{}/a_45", dirs[0].path), &dirs[1].path, "ada/bucket-s/0001/notes"] {
        age(path);
    }
    fs::create_dir(temp.path().join("root/bo")).unwrap();
    std::os::unix::fs::symlink("../ada/bucket-s", temp.path().join("root/bo/bucket-s")).unwrap();
    let mut expired = Vec::new();
    find_expired(&store, "s", Timestamp(2000), |found| expired.push(found.unwrap()));
    assert_eq!(expired.iter().map(|found| found.id.sequence).collect::<Vec<_>>(), [1]);

    upload(&dirs[0], "late", None);
    assert!(!expired[0].delete(&store).unwrap(), "an upload since the search must be kept");
    [format!("{}/late_45", dirs[0].path), dirs[0].path.clone()].iter().for_each(|path| age(path));
    assert!(expired[0].delete(&store).unwrap());
    assert_eq!(dirs.map(|dir| dir.files().unwrap().len()), [0, 1, 1]);
}
