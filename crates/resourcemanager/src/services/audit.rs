//! Which of the clients' calls go into the audit log.

use crate::audit::Actor;
use heddle_model::{ApplicationId, AttemptId, ContainerId};
use heddle_security::Identity;
use heddle_wire::protocols::client::Call;
use heddle_wire::required;

pub(crate) fn actor(peer: &Identity) -> Actor<'_> {
    Actor { user: &peer.user, address: peer.address, channel: "RPC" }
}

/// The operation and its target, for a call that changes something.
pub(super) fn entry(call: &Call) -> Option<(&'static str, String)> {
    let application = |id| required(id, "").map(|id: ApplicationId| id.to_string());
    let (operation, target) = match call {
        Call::SubmitApplication(request, _) => {
            ("submit", application(request.application_submission_context.as_ref().and_then(|own| own.application_id)))
        }
        Call::KillApplication(request, _) => ("kill", application(request.application_id)),
        Call::MoveApplication(request, _) => ("move", application(Some(request.application_id))),
        Call::UpdatePriority(request, _) => ("set-priority", application(Some(request.application_id))),
        Call::UpdateTimeouts(request, _) => ("set-timeout", application(Some(request.application_id))),
        Call::FailAttempt(request, _) => {
            ("fail-attempt", required(request.application_attempt_id, "").map(|id: AttemptId| id.to_string()))
        }
        Call::SignalContainer(request, _) => {
            ("signal", ContainerId::try_from(request.container_id).map(|id| id.to_string()))
        }
        Call::GetToken(..) => ("get-token", Ok("cluster".to_owned())),
        Call::RenewToken(..) => ("renew-token", Ok("cluster".to_owned())),
        Call::CancelToken(..) => ("cancel-token", Ok("cluster".to_owned())),
        _ => return None,
    };
    Some((operation, target.unwrap_or_default()))
}
