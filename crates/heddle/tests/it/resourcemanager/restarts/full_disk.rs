//! A store whose disk fills up.

use std::fs;
use std::path::PathBuf;

use heddle_testkit::{Site, StockCluster, wait_until};
use heddle_wire::proto::{self, ApplicationState};
use heddle_wire::protocols::master;
use heddle_wire::{Auth, class};
use nix::mount::{MntFlags, MsFlags, mount, umount2};

use super::super::{MASTER, Manager, assert_refused, user};

struct SmallDisk(PathBuf);

impl Drop for SmallDisk {
    fn drop(&mut self) {
        umount2(&self.0, MntFlags::MNT_DETACH).unwrap();
    }
}

#[test]
fn a_full_disk_refuses_new_applications_and_keeps_the_rest_going_as_root() {
    let files = StockCluster::configure(&Site::default());
    let disk = files.dir().join("tmp");
    fs::create_dir_all(&disk).unwrap();
    mount(Some("small"), &disk, Some("tmpfs"), MsFlags::empty(), Some("size=24m,mode=755")).expect("this needs root");
    let mut manager = Manager::start_on(files);
    let disk = SmallDisk(disk);
    let running = manager.submit(user("ann"), manager.context()).unwrap();
    assert!(fs::write(disk.0.join("filler"), vec![0; 24 << 20]).is_err());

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

    fs::remove_file(disk.0.join("filler")).unwrap();
    wait_until("submissions to be taken again", || manager.submit(user("ann"), manager.context()).is_ok());
    manager.restart();
    let all = manager.applications();
    assert_eq!((all[0].yarn_application_state(), all.len()), (ApplicationState::Finished, accepted.len() + 2));
}
