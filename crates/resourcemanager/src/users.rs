//! Who a caller is: groups, proxy users and administrators.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_config::{ProxyHosts, UserSettings};
use heddle_model::{Acl, Caller, Name};
use heddle_security::Groups;
use heddle_security::Identity;
use heddle_wire::{Exception, class};
use nix::unistd::{User, geteuid};
use tokio::task::spawn_blocking;

use crate::dns::addresses_of;

/// The settings with their cache of groups. A refresh replaces the whole.
pub(crate) struct Users {
    pub(crate) settings: UserSettings,
    groups: Arc<Groups>,
}

impl Users {
    pub(crate) fn new(settings: UserSettings) -> Self {
        let overrides = (settings.static_groups.iter())
            .map(|(user, groups)| (user.as_str().into(), groups.iter().map(|group| group.as_str().into()).collect()));
        Self { groups: Arc::new(Groups::new(overrides, settings.group_cache_time)), settings }
    }

    pub(crate) async fn groups_of(&self, user: &str) -> Vec<Name> {
        match self.groups.cached(user) {
            Some(groups) => groups.to_vec(),
            None if !self.settings.system_groups => Vec::new(),
            None => {
                let (groups, user) = (self.groups.clone(), user.to_owned());
                spawn_blocking(move || groups.look_up(&user).to_vec()).await.unwrap_or_default()
            }
        }
    }

    /// Checked on every call, so that a refresh also reaches connections that are open.
    pub(crate) async fn identify(&self, peer: &Identity) -> Result<Caller, Exception> {
        let caller = Caller { user: peer.user.clone(), groups: self.groups_of(&peer.user).await };
        if let Some(real_user) = &peer.real_user {
            self.check_proxy(real_user, &caller, peer.address).await?;
        }
        Ok(caller)
    }

    async fn check_proxy(&self, real_user: &str, caller: &Caller, from: IpAddr) -> Result<(), Exception> {
        let rule = self.settings.proxy_users.get(real_user);
        let refusal = match rule.filter(|rule| rule.may_act_for(&caller.user, &caller.groups)) {
            Some(rule) if includes(&rule.hosts, from).await => return Ok(()),
            Some(_) => format!("from {from}; see hadoop.proxyuser.{real_user}.hosts"),
            None => format!("at all; see hadoop.proxyuser.{real_user}.users and .groups"),
        };
        let message = format!("{real_user} is not allowed to impersonate {} {refusal}", caller.user);
        Err(Exception::new(class::AUTHORIZATION, message))
    }
}

/// `yarn.admin.acl`, and the daemon's own user.
pub(crate) fn administrators(settings: &UserSettings) -> Acl {
    let mut acl = settings.admin_acl.clone();
    acl.users.extend(own_name().map(Into::into));
    acl
}

/// Blocks.
pub(crate) fn own_name() -> Option<String> {
    Some(User::from_uid(geteuid()).ok()??.name)
}

async fn includes(hosts: &ProxyHosts, address: IpAddr) -> bool {
    if hosts.lists(address) {
        return true;
    }
    for name in &hosts.names {
        if addresses_of(name).await.contains(&address) {
            return true;
        }
    }
    false
}
