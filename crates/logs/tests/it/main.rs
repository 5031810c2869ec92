mod format;
mod layout;

use heddle_logs::LogHeader;
use heddle_model::{ApplicationId, ContainerId};

const APPLICATION: ApplicationId = ApplicationId { cluster_timestamp: 7, sequence: 10_042 };
const HEADER: LogHeader = LogHeader { owner: "ada", view_acl: Some("bob ops"), modify_acl: None };

fn container(number: i64) -> ContainerId {
    APPLICATION.attempt(1).container(number)
}
