//! Which applications a listing is to hold.

use std::collections::BTreeSet;

use heddle_cluster::ApplicationFilter;
use heddle_model::Name;
use heddle_wire::proto::{self, ListingScope};

use super::fields::name;
use crate::clock::Clock;
use crate::states::state_from;

/// `None` if nothing can match.
pub(crate) fn read(request: &proto::GetApplicationsRequest, caller: &str, clock: &Clock) -> Option<ApplicationFilter> {
    let lists = [&request.users, &request.queues, &request.application_types, &request.application_tags];
    let [mut users, queues, kinds, tags] =
        lists.map(|list| list.iter().map(|item| name(item)).collect::<BTreeSet<Name>>());
    if request.scope() == ListingScope::Own {
        if !users.is_empty() && !users.contains(caller) {
            return None;
        }
        users = [caller.into()].into();
    }
    let states: BTreeSet<_> = request.application_states().filter_map(state_from).collect();
    (request.application_states.is_empty() || !states.is_empty()).then(|| ApplicationFilter {
        states,
        users,
        queues,
        kinds,
        tags,
        name: request.name.as_deref().map(name),
        submitted: clock.period(request.start_begin, request.start_end),
        finished: clock.period(request.finish_begin, request.finish_end),
        only_viewable: request.scope() == ListingScope::Viewable,
    })
}
