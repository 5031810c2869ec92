//! An application's states and final statuses, in the core and on the wire. The store keeps the wire's numbers.

use heddle_cluster::{ApplicationState, FinalStatus};
use heddle_wire::proto;

const STATES: [(ApplicationState, proto::ApplicationState); 5] = [
    (ApplicationState::Accepted, proto::ApplicationState::Accepted),
    (ApplicationState::Running, proto::ApplicationState::Running),
    (ApplicationState::Finished, proto::ApplicationState::Finished),
    (ApplicationState::Failed, proto::ApplicationState::Failed),
    (ApplicationState::Killed, proto::ApplicationState::Killed),
];

const STATUSES: [(FinalStatus, proto::FinalStatus); 5] = [
    (FinalStatus::Undefined, proto::FinalStatus::Undefined),
    (FinalStatus::Succeeded, proto::FinalStatus::Succeeded),
    (FinalStatus::Failed, proto::FinalStatus::Failed),
    (FinalStatus::Killed, proto::FinalStatus::Killed),
    (FinalStatus::Ended, proto::FinalStatus::Ended),
];

pub(crate) fn all() -> impl Iterator<Item = ApplicationState> {
    STATES.iter().map(|&(state, _)| state)
}

pub(crate) fn state(own: ApplicationState) -> proto::ApplicationState {
    STATES.iter().find(|(state, _)| *state == own).map(|&(_, wire)| wire).unwrap_or_default()
}

pub(crate) fn state_from(sent: proto::ApplicationState) -> Option<ApplicationState> {
    STATES.iter().find(|(_, wire)| *wire == sent).map(|&(state, _)| state)
}

pub(crate) fn final_status(own: FinalStatus) -> proto::FinalStatus {
    STATUSES.iter().find(|(status, _)| *status == own).map(|&(_, wire)| wire).unwrap_or_default()
}

pub(crate) fn final_status_from(sent: proto::FinalStatus) -> FinalStatus {
    STATUSES.iter().find(|(_, wire)| *wire == sent).map(|&(status, _)| status).unwrap_or_default()
}
