//! A store whose disk fills up.

use std::fs;

use heddle_testkit::{Site, SmallDisk, wait_until};
use heddle_wire::proto::{self, ApplicationState};
use heddle_wire::protocols::master;
use heddle_wire::{Auth, class};

use super::super::{MASTER, Manager, assert_refused, user};

#[test]
fn a_full_disk_refuses_new_applications_and_keeps_the_rest_going_as_root() {
    let disk = SmallDisk::of("24m");
    let mut manager = Manager::start(&Site::default().set("hadoop.tmp.dir", disk.path().display()));
    let running = manager.submit(user("ann"), manager.context()).unwrap();
    assert!(fs::write(disk.path().join("filler"), vec![0; 24 << 20]).is_err());

    let large =
        || proto::ApplicationSubmissionContext { application_name: Some("n".repeat(30_000)), ..manager.context() };
    let accepted: Vec<_> = (0..2000).map_while(|_| manager.submit(user("ann"), large()).ok()).collect();
    assert_refused(manager.submit(user("ann"), manager.context()), class::YARN, "the disk of its store is full");

    // It even restarts.
    manager.restart();
    let token = Auth::Token(running.am_rm_token.unwrap());
    manager.call(MASTER, token.clone(), &master::REGISTER, Default::default()).unwrap();
    manager.call(MASTER, token.clone(), &master::ALLOCATE, Default::default()).unwrap();
    manager.call(MASTER, token, &master::FINISH, Default::default()).unwrap();

    fs::remove_file(disk.path().join("filler")).unwrap();
    wait_until("submissions to be taken again", || manager.submit(user("ann"), manager.context()).is_ok());
    manager.restart();
    let all = manager.applications();
    assert_eq!((all[0].yarn_application_state(), all.len()), (ApplicationState::Finished, accepted.len() + 2));
}
