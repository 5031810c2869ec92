//! Applications, attempts and containers, as clients are told of them.

use std::collections::BTreeSet;

use heddle_cluster::{
    ApplicationFilter, ApplicationReport, ApplicationState, AttemptReport, AttemptState, ContainerReport, FinalStatus,
    MasterAddress, UsageReport, exit_status,
};
use heddle_http::url;
use heddle_model::{Caller, Name, Resources, Timestamp};
use heddle_wire::proto::{self, ListingScope, TimeoutType};
use heddle_wire::{Exception, Invalid};
use jiff::tz::TimeZone;

use super::{int32, name, nodes, text};
use crate::clock::Clock;
use crate::shell::Shell;

/// YARN's word for a value that does not exist, or that the caller may not see.
const UNAVAILABLE: &str = "N/A";
/// Each is compared with every application.
const MAX_FILTER_ITEMS: usize = 10_000;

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

/// `None` if nothing can match.
pub(crate) fn filter(
    request: &proto::GetApplicationsRequest,
    caller: &Caller,
    clock: &Clock,
) -> Result<Option<ApplicationFilter>, Exception> {
    let lists = [&request.users, &request.queues, &request.application_types, &request.application_tags];
    if lists.iter().any(|list| list.len() > MAX_FILTER_ITEMS) {
        return Err(Exception::yarn(format_args!("a filter can list at most {MAX_FILTER_ITEMS} values")));
    }
    let [mut users, queues, kinds, tags] =
        lists.map(|list| list.iter().map(|item| name(item)).collect::<BTreeSet<Name>>());
    if request.scope() == ListingScope::Own {
        if !users.is_empty() && !users.contains(&caller.user) {
            return Ok(None);
        }
        users = [caller.user.clone()].into();
    }
    let wanted = STATES.iter().filter(|&&(_, wire)| request.application_states.contains(&wire.into()));
    let states: BTreeSet<_> = wanted.map(|&(state, _)| state).collect();
    let range = |begin: Option<i64>, end: Option<i64>| {
        begin.or(end).map(|_| clock.to_core(begin.unwrap_or(0))..=clock.to_core(end.unwrap_or(i64::MAX)))
    };
    Ok((request.application_states.is_empty() || !states.is_empty()).then(|| ApplicationFilter {
        states,
        users,
        queues,
        kinds,
        tags,
        name: request.name.as_deref().map(name),
        submitted: range(request.start_begin, request.start_end),
        finished: range(request.finish_begin, request.finish_end),
        only_viewable: request.scope() == ListingScope::Viewable,
    }))
}

pub(crate) fn application(shell: &Shell, report: &ApplicationReport) -> proto::ApplicationReport {
    let (description, address) = (&report.description, report.address.as_ref());
    let token_for = report.attempt.filter(|_| report.grants_master_token);
    proto::ApplicationReport {
        application_id: Some(report.id.into()),
        user: text(&report.user),
        queue: text(&report.queue),
        name: text(&description.name),
        application_type: text(&description.kind),
        application_tags: description.tags.iter().map(ToString::to_string).collect(),
        host: host(address),
        rpc_port: rpc_port(address),
        tracking_url: if report.viewable {
            Some(crate::web::tracking_url(&shell.pages, report))
        } else {
            text(UNAVAILABLE)
        },
        original_tracking_url: match report.state {
            ApplicationState::Failed | ApplicationState::Killed if report.viewable => {
                Some(crate::web::tracking_url(&shell.pages, report))
            }
            _ => tracking_url(address),
        },
        yarn_application_state: Some(state(report.state).into()),
        final_application_status: Some(final_status(report.status).into()),
        diagnostics: text(if report.viewable { &report.diagnostics } else { UNAVAILABLE }),
        submit_time: time(shell, Some(report.submitted)),
        start_time: time(shell, Some(report.submitted)),
        launch_time: time(shell, report.launched),
        finish_time: time(shell, report.finished),
        app_resource_usage: Some(usage(shell, &report.usage)),
        current_application_attempt_id: Some(report.attempt.unwrap_or(report.id.attempt(-1)).into()),
        progress: Some(report.progress),
        am_rm_token: token_for.map(|attempt| shell.keys.master_token(attempt)),
        log_aggregation_status: Some(shell.uploads.status(report, shell.core.clock.now()).into()),
        unmanaged_application: Some(report.unmanaged),
        priority: Some(report.priority.into()),
        app_node_label_expression: label(description.label.as_deref()),
        am_node_label_expression: label(report.master_label.as_deref()).filter(|_| !report.unmanaged),
        app_timeouts: vec![lifetime(&shell.core.clock, report)],
    }
}

fn time(shell: &Shell, time: Option<Timestamp>) -> Option<i64> {
    Some(time.map_or(0, |time| shell.core.clock.to_wire(time)))
}

fn host(address: Option<&MasterAddress>) -> Option<String> {
    text(address.map_or(UNAVAILABLE, |address| &address.host))
}

fn rpc_port(address: Option<&MasterAddress>) -> Option<i32> {
    Some(address.map_or(-1, |address| address.rpc_port))
}

/// The master's own.
fn tracking_url(address: Option<&MasterAddress>) -> Option<String> {
    Some(match address.map_or("", |address| address.tracking_url.trim()) {
        "" | UNAVAILABLE => UNAVAILABLE.to_owned(),
        own => url::with_scheme(own),
    })
}

fn label(label: Option<&str>) -> Option<String> {
    text(match label {
        None => "<Not set>",
        Some("") => "<DEFAULT_PARTITION>",
        Some(label) => label,
    })
}

fn usage(shell: &Shell, report: &UsageReport) -> proto::UsageReport {
    let UsageReport { current, resource_seconds, preempted_seconds, .. } = report;
    let by_name = |amounts: &Resources| {
        let kinds = shell.types().all().iter().zip(amounts.amounts());
        kinds.map(|(kind, &value)| proto::AmountEntry { key: kind.name.to_string(), value }).collect()
    };
    proto::UsageReport {
        num_used_containers: int32(current.containers),
        num_reserved_containers: int32(current.held_containers),
        used_resources: shell.resource(&current.used),
        reserved_resources: shell.resource(&current.held),
        needed_resources: shell.resource(&(current.used + current.held)),
        memory_seconds: Some(resource_seconds.memory_mb()),
        vcore_seconds: Some(resource_seconds.vcores()),
        queue_usage_percentage: Some(100.0 * report.of_queue as f32),
        cluster_usage_percentage: Some(100.0 * report.of_cluster as f32),
        application_resource_usage_map: by_name(resource_seconds),
        preempted_memory_seconds: Some(preempted_seconds.memory_mb()),
        preempted_vcore_seconds: Some(preempted_seconds.vcores()),
        application_preempted_resource_usage_map: by_name(preempted_seconds),
    }
}

fn lifetime(clock: &Clock, report: &ApplicationReport) -> proto::TimeoutEntry {
    let expiry = report.deadline.and_then(|deadline| Some((format_time(clock.to_wire(deadline))?, deadline)));
    let (expire_time, remaining_time) = match expiry {
        None => ("UNLIMITED".to_owned(), -1),
        Some((expiry, _)) if report.finished.is_some() => (expiry, 0),
        Some((expiry, deadline)) => (expiry, (deadline - clock.now()).as_secs().cast_signed()),
    };
    let kind = TimeoutType::Lifetime.into();
    let timeout = proto::ApplicationTimeout {
        application_timeout_type: kind,
        expire_time: Some(expire_time),
        remaining_time: Some(remaining_time),
    };
    proto::TimeoutEntry { application_timeout_type: Some(kind), application_timeout: Some(timeout) }
}

/// `None` past the year 9999.
pub(crate) fn format_time(millis: i64) -> Option<String> {
    let time = jiff::Timestamp::from_millisecond(millis).ok()?.to_zoned_datetime(TimeZone::system());
    Some(time.strftime("%Y-%m-%dT%H:%M:%S%.3f%z").to_string())
}

pub(crate) fn parse_time(time: &str) -> Result<i64, Exception> {
    Invalid::check_name("the expiry time", time, 64)?;
    let malformed = |_| Exception::yarn(format_args!("`{time}` is not a time such as 2030-01-31T23:59:00.000+0100"));
    time.parse().map(jiff::Timestamp::as_millisecond).map_err(malformed)
}

pub(crate) fn attempt(shell: &Shell, report: &AttemptReport) -> proto::AttemptReport {
    let state = match report.state {
        AttemptState::Scheduled => proto::AttemptState::Scheduled,
        AttemptState::Allocated => proto::AttemptState::Allocated,
        AttemptState::Launched => proto::AttemptState::Launched,
        AttemptState::Running => proto::AttemptState::Running,
        AttemptState::Finishing => proto::AttemptState::Finishing,
        AttemptState::Finished => proto::AttemptState::Finished,
        AttemptState::Failed => proto::AttemptState::Failed,
        AttemptState::Killed => proto::AttemptState::Killed,
    };
    let address = report.address.as_ref();
    proto::AttemptReport {
        application_attempt_id: Some(report.id.into()),
        host: host(address),
        rpc_port: rpc_port(address),
        tracking_url: match report.master {
            Some(_) => Some(url::proxy(&shell.pages, report.id.application)),
            None => tracking_url(address),
        },
        original_tracking_url: tracking_url(address),
        diagnostics: text(&report.diagnostics),
        yarn_application_attempt_state: Some(state.into()),
        am_container_id: report.master.as_ref().map(|&(container, _)| container.into()),
        start_time: time(shell, Some(report.started)),
        finish_time: time(shell, report.finished),
    }
}

/// As in YARN, a container is RUNNING from its grant on.
pub(crate) fn container(shell: &Shell, ContainerReport { grant, .. }: &ContainerReport) -> proto::ContainerReport {
    let web = url::at(nodes::http_address(&grant.node), "");
    proto::ContainerReport {
        container_id: Some(grant.id.into()),
        resource: shell.resource(&grant.size),
        node_id: Some((&grant.node.id).into()),
        priority: Some(grant.priority.into()),
        creation_time: time(shell, Some(grant.created)),
        finish_time: time(shell, None),
        diagnostics_info: text(""),
        log_url: Some(url::container_logs(nodes::http_address(&grant.node), grant.id, &grant.owner.user)),
        container_exit_status: Some(exit_status::UNSET),
        container_state: Some(proto::ContainerState::Running.into()),
        node_http_address: Some(web),
        execution_type: Some(proto::ExecutionType::Guaranteed.into()),
    }
}
