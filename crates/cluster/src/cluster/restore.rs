//! Bringing applications back after a restart.

use heddle_scheduler::AppIx;
use rustc_hash::FxHashSet;

use super::Cluster;
use crate::application::{Attempt, AttemptEvent, Meter, Restored, Summary};
use crate::saved::SavedApplication;

impl Cluster {
    pub(super) fn restore_summaries(&mut self, summaries: impl Iterator<Item = Box<Summary>>) {
        let mut summaries: Vec<_> = summaries.collect();
        summaries.sort_by_key(|summary| summary.report.finished);
        summaries.into_iter().for_each(|summary| self.keep_summary(summary));
    }

    /// Nothing is checked as it was at submission: the configuration may have changed since.
    pub(super) fn restore_application(&mut self, saved: SavedApplication) -> Option<AppIx> {
        let SavedApplication { user, submitted, submission, progress } = saved;
        let admitted = self.scheduler.readmit(submission.id, &user, &progress.queue, progress.priority);
        let ix = admitted.app;
        self.add_application(&user, submission, &admitted, progress.deadline);
        let app = &mut self.applications[ix];
        (app.submitted, app.launched) = (submitted, progress.launched);
        app.meter = Meter::resuming(&progress.usage);
        app.earlier_attempts = progress.earlier_attempts.into();
        (app.failures, app.failed_hosts) = (progress.failures, progress.failed_hosts.into_iter().collect());
        app.oldest_kept_attempt = if app.submission.keep_containers { 1 } else { progress.attempt.number };
        app.restored = Some(Box::new(Restored { ended: FxHashSet::default(), metered_until: progress.as_of }));
        app.attempt = Attempt::new(progress.attempt, self.now);
        (app.attempt.started, app.attempt.master) = (progress.attempt_started, progress.master);
        (app.attempt.address, app.attempt.outcome) = (progress.address, progress.outcome);

        if app.attempt.master.is_none() && !app.is_unmanaged() {
            self.begin_attempt(ix);
        } else {
            self.resume_attempt(ix);
        }
        self.applications.get(ix).map(|app| app.ix)
    }

    fn resume_attempt(&mut self, ix: AppIx) {
        let app = &mut self.applications[ix];
        let registered = app.attempt.address.is_some();
        app.attempt.apply(AttemptEvent::Recover { registered, unregistered: app.attempt.outcome.is_some() });
        (app.attempt.predates_restart, app.attempt.must_register) = (registered, registered);
        app.launched.get_or_insert(app.attempt.started);
        // The number 1 stays the master's.
        self.scheduler.begin_attempt(ix, app.attempt.id, self.settings.first_container_number() + 1);
        if registered {
            self.scheduler.note_started(ix);
        }
        if app.attempt.master.is_some() {
            self.scheduler.mark_runnable(ix);
        }
        self.arm_attempt(ix);
    }
}
