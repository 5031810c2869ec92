//! Who a caller is, how that was proved, and whom it acts for.

use std::net::IpAddr;

use heddle_model::Name;
use nix::unistd::{User, geteuid};

const MAX_USER_BYTES: usize = 255;

/// The caller on an RPC connection or of an HTTP request. Nothing here says what it may do.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Whom the calls are made for. With a token it is empty, until the service has read the token.
    pub user: Name,
    /// Who really calls, if it acts for another. A daemon must check `hadoop.proxyuser.*` before it serves such a caller.
    pub real_user: Option<Name>,
    pub proof: Proof,
    pub address: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// It calls from where callers are believed: a trusted network, or this host as root or the daemon's user.
    Simple,
    /// It knows the password of the Hadoop token with this identifier.
    Token { identifier: Vec<u8>, is_from_believed_peer: bool },
    /// It showed the secret in `heddle.web.token-file`.
    WebToken,
}

#[derive(Debug, thiserror::Error)]
pub enum UserNameError {
    #[error("the user name is {0} bytes long, and the limit is {MAX_USER_BYTES}")]
    TooLong(usize),
    #[error("the user name contains a control character")]
    ControlCharacter,
    #[error("the caller gave no user name")]
    Missing,
}

impl Identity {
    /// Empty if it proved no token of Hadoop's.
    pub fn token_identifier(&self) -> &[u8] {
        if let Proof::Token { identifier, .. } = &self.proof { identifier } else { &[] }
    }

    /// Whether it would be served without a token of Hadoop's.
    pub fn is_believed(&self) -> bool {
        !matches!(self.proof, Proof::Token { is_from_believed_peer: false, .. })
    }
}

/// The name of this process's user, if the system knows one. Blocks.
pub fn own_name() -> Option<String> {
    Some(User::from_uid(geteuid()).ok()??.name)
}

/// [`own_name`], or else the uid.
pub fn own_user() -> String {
    own_name().unwrap_or_else(|| geteuid().to_string())
}

/// Whom a client calls as: `HADOOP_USER_NAME` if that is set, or else [`own_user`].
pub fn hadoop_user() -> String {
    std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(own_user)
}

/// The user that a claimed name stands for. Without Kerberos, Hadoop knows `name/host@REALM` as `name`.
pub fn short_name(claimed: &str) -> Result<Name, UserNameError> {
    match claimed.split(['/', '@']).next().unwrap_or_default() {
        _ if claimed.len() > MAX_USER_BYTES => Err(UserNameError::TooLong(claimed.len())),
        _ if claimed.contains(char::is_control) => Err(UserNameError::ControlCharacter),
        "" | "." | ".." => Err(UserNameError::Missing),
        name => Ok(name.into()),
    }
}
