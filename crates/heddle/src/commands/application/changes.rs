//! Killing, moving and otherwise changing applications.

use std::process::ExitCode;

use heddle_client::{ClientError, ResourceManager, has_ended};
use heddle_model::ApplicationId;
use heddle_wire::protocols::client;
use heddle_wire::{class, proto};

use crate::commands::format::Format;
use crate::terminal::{self, state_name};
use crate::yarn;

pub struct ApplicationUpdater {
    pub resource_manager: ResourceManager,
    pub format: Format,
}

impl ApplicationUpdater {
    /// An application that cannot be killed does not spare the rest. `yarn` succeeds if it knew any of them.
    pub async fn kill_all(&mut self, ids: &[ApplicationId]) -> anyhow::Result<ExitCode> {
        let (mut code, mut unknown) = (ExitCode::SUCCESS, 0);
        for &id in ids {
            let Err(error) = self.kill(id).await else { continue };
            match error.downcast_ref::<ClientError>() {
                Some(refusal) if refusal.is(class::APPLICATION_NOT_FOUND) && self.format.is_yarn() => {
                    terminal::print(format!("Application with id '{id}' doesn't exist in RM."))?;
                    unknown += 1;
                }
                Some(ClientError::Refused(_)) => code = crate::errors::report(&error),
                _ => return Err(error),
            }
        }
        Ok(if unknown == ids.len() { yarn::failure() } else { code })
    }

    async fn kill(&mut self, id: ApplicationId) -> anyhow::Result<()> {
        if self.is_alive(id).await? {
            self.format.announce(format!("Killing application {id}"))?;
            self.resource_manager.kill(id, None).await?;
            self.format.confirm(&format!("Killed {id}"), None)?;
        }
        Ok(())
    }

    /// Says so if it is not.
    async fn is_alive(&mut self, id: ApplicationId) -> anyhow::Result<bool> {
        let state = self.resource_manager.application(id).await?.yarn_application_state();
        if has_ended(state) {
            let message = format!("{id} has already ended: it is {}", state_name(state));
            self.format.confirm(&message, Some(&format!("Application {id} has already finished ")))?;
        }
        Ok(!has_ended(state))
    }

    pub async fn move_to(&mut self, id: ApplicationId, queue: String) -> anyhow::Result<ExitCode> {
        if !self.is_alive(id).await? {
            return Ok(ExitCode::SUCCESS);
        }
        self.format.announce(format!("Moving application {id} to queue {queue}"))?;
        let request = proto::MoveApplicationRequest { application_id: id.into(), target_queue: queue };
        self.resource_manager.call(&client::MOVE_APPLICATION, &request).await?;
        self.format.confirm(&format!("Moved {id} to {}", request.target_queue), Some("Successfully completed move."))
    }

    pub async fn set_priority(&mut self, id: ApplicationId, asked: i32) -> anyhow::Result<ExitCode> {
        self.format.announce(format!("Updating priority of an application {id}"))?;
        let request =
            proto::UpdateApplicationPriorityRequest { application_id: id.into(), application_priority: asked.into() };
        let response = self.resource_manager.call(&client::UPDATE_PRIORITY, &request).await?;
        let given = response.application_priority.unwrap_or_default().priority();
        let (note, as_yarn) = if given == asked {
            ("", format!("Successfully updated the application {id} with priority '{asked}'"))
        } else {
            let why = "to cluster max priority OR keeping old priority as application is in final states";
            let note = ": it has ended, or yarn.cluster.max-application-priority allows no more";
            (note, format!("Updated priority of an application  {id} {why}"))
        };
        self.format.confirm(&format!("{id} has priority {given}{note}"), Some(&as_yarn))
    }

    pub async fn set_lifetime(&mut self, id: ApplicationId, seconds: u32) -> anyhow::Result<ExitCode> {
        self.format.announce(format!("Updating timeout for given timeoutType: LIFETIME of an application {id}"))?;
        let asked = terminal::now() + i64::from(seconds) * 1000;
        let update = proto::TimeoutUpdate {
            application_timeout_type: Some(proto::TimeoutType::Lifetime.into()),
            expire_time: terminal::zoned(asked, "%Y-%m-%dT%H:%M:%S%.3f%z"),
        };
        let request =
            proto::UpdateApplicationTimeoutsRequest { application_id: id.into(), application_timeouts: vec![update] };
        let response = self.resource_manager.call(&client::UPDATE_TIMEOUTS, &request).await?;
        let given = response.application_timeouts.first().map_or("", proto::TimeoutUpdate::expire_time);
        let (note, as_yarn) = if given.parse().is_ok_and(|given: jiff::Timestamp| given.as_millisecond() == asked) {
            ("", format!("Successfully updated LIFETIME of an application {id}."))
        } else {
            let note = ", which is the longest that its queue allows";
            (note, format!("Updated lifetime of an application  {id} to queue max/default lifetime."))
        };
        self.format
            .confirm(&format!("{id} expires at {given}{note}"), Some(&format!("{as_yarn} New expiry time is {given}")))
    }
}
