//! Who may use the daemons' HTTP ports.

use super::address;
use crate::key::keys;
use crate::reader::Reader;
use crate::value::{Parsed, list_of};

keys! {
    KEYS = "HTTP", "";
    ALLOWED_HOSTS = "heddle.web.allowed-hosts", "", Honoured,
        "Names by which a daemon may be called, besides its addresses, its configured names, its machine's and `localhost`.";
    TOKEN_FILE = "heddle.web.token-file", "${hadoop.tmp.dir}/web-token", Honoured,
        "The secret that a change over REST must show. The ResourceManager makes it if it is missing.";
    TRUST_USER_NAME = "heddle.web.trust-user-name", "false", Honoured,
        "Whether `?user.name=` is enough for a change, as in YARN.";
    PROXY_PORT = "heddle.web.proxy-port", "", Honoured,
        "Where applications' own pages are relayed. Unset, it is 8089 if the pages are on 8088, and otherwise any free port.";
    STATIC_USER = "hadoop.http.staticuser.user", "dr.who", Differs,
        "Who a nameless caller from a trusted network reads as. It never makes a change.";
}

#[derive(Clone, Debug, Default)]
pub struct WebSettings {
    pub allowed_hosts: Vec<String>,
    pub proxy_port: Option<u16>,
}

impl WebSettings {
    pub(crate) fn read(reader: &mut Reader) -> Self {
        Self {
            allowed_hosts: reader.get(ALLOWED_HOSTS, list_of(address::host)),
            proxy_port: reader.optional(PROXY_PORT, port),
        }
    }
}

fn port(text: &str) -> Parsed<u16> {
    text.parse().map_err(|_| "expected a port, up to 65535".to_owned())
}
