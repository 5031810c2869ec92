//! Who a caller is: groups, proxy users and administrators.

use std::net::IpAddr;
use std::sync::Arc;

use heddle_config::{ProxyHosts, UserSettings};
use heddle_model::{Acl, Caller, Name};
use heddle_security::{Groups, Identity, own_name};
use tokio::task::spawn_blocking;

use crate::dns::addresses_of;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ImpersonationError {
    #[error(
        "{real_user} is not allowed to impersonate {user} at all; see hadoop.proxyuser.{real_user}.users and .groups"
    )]
    User { real_user: Name, user: Name },
    #[error("{real_user} is not allowed to impersonate {user} from {address}; see hadoop.proxyuser.{real_user}.hosts")]
    Host { real_user: Name, user: Name, address: IpAddr },
}

/// The settings with their cache of groups. A refresh replaces the whole.
pub(crate) struct Users {
    pub(crate) settings: UserSettings,
    /// `yarn.admin.acl`, and the daemon's own user.
    pub(crate) administrators: Acl,
    groups: Arc<Groups>,
}

impl Users {
    pub(crate) fn new(settings: UserSettings) -> Self {
        let overrides = (settings.static_groups.iter())
            .map(|(user, groups)| (user.as_str().into(), groups.iter().map(|group| group.as_str().into()).collect()));
        let mut administrators = settings.admin_acl.clone();
        administrators.users.extend(own_name().map(Into::into));
        Self { groups: Arc::new(Groups::new(overrides, settings.group_cache_time)), administrators, settings }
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

    pub(crate) async fn caller(&self, user: &str) -> Caller {
        Caller { user: user.into(), groups: self.groups_of(user).await }
    }

    pub(crate) fn is_admin(&self, caller: &Caller) -> bool {
        !self.settings.acls_enabled || self.administrators.allows(caller)
    }

    /// Passes a caller that acts for no one else.
    pub(crate) async fn check_impersonation(&self, identity: &Identity) -> Result<(), ImpersonationError> {
        let Some(real_user) = identity.real_user.clone() else { return Ok(()) };
        let (Caller { user, groups }, address) = (self.caller(&identity.user).await, identity.address);
        match self.settings.proxy_users.get(&*real_user).filter(|rule| rule.may_act_for(&user, &groups)) {
            Some(rule) if includes(&rule.hosts, address).await => Ok(()),
            Some(_) => Err(ImpersonationError::Host { real_user, user, address }),
            None => Err(ImpersonationError::User { real_user, user }),
        }
    }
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
