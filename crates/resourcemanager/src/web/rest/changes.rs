//! The parts of an application that can be read and set one at a time.

use axum::extract::{Path, State};
use heddle_cluster::{ApplicationReport, CallError, Cluster};
use heddle_model::{ApplicationId, Caller, Timestamp};

use crate::audit::Actor;
use crate::web::{Shared, Site};
use heddle_http::call::Call;
use heddle_http::document::Document;
use heddle_http::error::{Answer, Failure};
use heddle_http::input::Input;
use heddle_http::words;

const LIFETIME: &str = "LIFETIME";

impl Site {
    /// [`Site::ask`], with its outcome in the audit log.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        call: &Call,
        (operation, target): (&'static str, impl ToString),
        work: impl FnOnce(&mut Cluster, &Caller) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let (address, target) = (call.identity.address, target.to_string());
        // The record is made with the change, as the caller may hang up before the answer.
        let audited = self.ask(call, move |cluster, caller| {
            let outcome = work(cluster, caller);
            Actor { user: &caller.user, address, channel: "REST" }.record(operation, &target, outcome.as_ref().err());
            Ok(outcome)
        });
        audited.await?
    }

    async fn change_application<T>(
        &self,
        call: &Call,
        (operation, id): (&'static str, &str),
        work: impl FnOnce(&mut Cluster, &Caller, ApplicationId) -> Result<T, CallError> + Send + 'static,
    ) -> Answer<ApplicationReport> {
        let id = id.parse()?;
        let changed = self.change(call, (operation, id), move |cluster, caller| {
            work(cluster, caller, id)?;
            Ok(cluster.application(caller, id)?)
        });
        changed.await
    }
}

pub(super) async fn state(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let report = site.application(&call, &id).await?;
    Ok(call.format.bare("appstate", |answer| _ = answer.text("state", report.state)))
}

/// The kill is complete at once, so the answer is never YARN's 202.
pub(super) async fn kill(State(site): Shared, call: Call, Path(id): Path<String>, input: Input) -> Answer {
    let fields = input.fields("appstate");
    fields.get("state").choice(&[("KILLED", ())])?;
    let note: String = fields.get("diagnostics").optional()?.unwrap_or_default();
    let kill = move |cluster: &mut Cluster, caller: &Caller, id| cluster.kill(caller, id, &note);
    let report = site.change_application(&call, ("kill", &id), kill).await?;
    Ok(call.format.bare("appstate", |answer| _ = answer.text("state", report.state)))
}

pub(super) async fn queue(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let report = site.application(&call, &id).await?;
    Ok(call.format.bare("appqueue", |answer| _ = answer.text("queue", &report.queue)))
}

pub(super) async fn set_queue(State(site): Shared, call: Call, Path(id): Path<String>, input: Input) -> Answer {
    let target: String = input.fields("appqueue").get("queue").required()?;
    heddle_wire::Invalid::check_name("the queue", &target, 4 << 10).map_err(Failure::bad_request)?;
    let relocate = move |cluster: &mut Cluster, caller: &Caller, id| cluster.move_application(caller, id, &target);
    site.change_application(&call, ("move", &id), relocate).await?;
    queue(State(site), call, Path(id)).await
}

pub(super) async fn priority(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let report = site.application(&call, &id).await?;
    Ok(call.format.bare("applicationpriority", |answer| _ = answer.plain("priority", report.priority)))
}

pub(super) async fn set_priority(State(site): Shared, call: Call, Path(id): Path<String>, input: Input) -> Answer {
    let wanted = input.fields("applicationpriority").get("priority").required()?;
    let set = move |cluster: &mut Cluster, caller: &Caller, id| cluster.set_priority(caller, id, wanted);
    site.change_application(&call, ("set-priority", &id), set).await?;
    priority(State(site), call, Path(id)).await
}

pub(super) async fn timeouts(State(site): Shared, call: Call, Path(id): Path<String>) -> Answer {
    let report = site.application(&call, &id).await?;
    Ok(call.format.named("timeouts", |timeouts| describe_timeouts(timeouts, &site, &report)))
}

pub(super) async fn timeout(State(site): Shared, call: Call, Path((id, kind)): Path<(String, String)>) -> Answer {
    if !kind.eq_ignore_ascii_case(LIFETIME) {
        return Err(Failure::bad_request(format_args!(
            "`{kind}` is not a kind of timeout; the only one is {LIFETIME}"
        )));
    }
    let report = site.application(&call, &id).await?;
    Ok(call.format.named("timeout", |timeout| describe_lifetime(timeout, &site, &report)))
}

pub(super) async fn set_timeout(State(site): Shared, call: Call, Path(id): Path<String>, input: Input) -> Answer {
    let fields = input.fields("timeout");
    fields.get("type").choice(&[(LIFETIME, ())])?;
    let expiry: jiff::Timestamp = fields.get("expiryTime").required()?;
    let deadline = Timestamp(expiry.as_millisecond() - site.backend.skew());
    let set = move |cluster: &mut Cluster, caller: &Caller, id| cluster.set_deadline(caller, id, deadline);
    let report = site.change_application(&call, ("set-timeout", &id), set).await?;
    Ok(call.format.named("timeout", |timeout| describe_lifetime(timeout, &site, &report)))
}

pub(super) fn describe_timeouts(timeouts: &mut Document, site: &Site, report: &ApplicationReport) {
    timeouts.list("timeout", [report], |timeout, report| describe_lifetime(timeout, site, report));
}

fn describe_lifetime(timeout: &mut Document, site: &Site, report: &ApplicationReport) {
    let expiry = report.deadline.map(|deadline| words::time(site.time_of_day(deadline), "%Y-%m-%dT%H:%M:%S%.3f%z"));
    let remaining = match report.deadline {
        None => -1,
        Some(_) if report.finished.is_some() => 0,
        Some(deadline) => (deadline - site.backend.now()).as_secs().cast_signed(),
    };
    timeout.text("type", LIFETIME).text("expiryTime", expiry.as_deref().unwrap_or("UNLIMITED"));
    timeout.plain("remainingTimeInSeconds", remaining);
}
