//! From the settings to a session with ZooKeeper.

use heddle_config::{ZooKeeperGrant, ZooKeeperSettings};
use heddle_store::{Grant, SessionOptions};

pub fn session_options(settings: &ZooKeeperSettings) -> SessionOptions {
    let grants = |acl: &[ZooKeeperGrant]| {
        let grant = |ZooKeeperGrant { scheme, id, permissions }| Grant { scheme, id, permissions };
        acl.iter().cloned().map(grant).collect()
    };
    SessionOptions {
        servers: settings.servers.clone(),
        timeout: settings.session_timeout,
        logins: settings.logins.iter().map(|login| login.0.clone()).collect(),
        acl: grants(&settings.acl),
        shared_acl: grants(&settings.shared_acl),
    }
}
