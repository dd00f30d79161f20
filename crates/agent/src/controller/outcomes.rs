//! Turns the end of a reconcile into the unit's state, and into what is said of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;
use windlass_deploy::{Outcome, Summary};
use windlass_manifest::Diagnostic;
use windlass_plan::WaitingRelease;

use super::tracked::{Tracked, UnitKey};
use super::untouched::Verdict;
use super::{Controller, Finished};
use crate::drift::Watched;
use crate::notice::first_few;
use crate::reconcile::{Assignment, Conclusion, Findings};
use crate::schedule::{State, Task};
use crate::{Notice, Reason};

/// How often an agent looks whether the one that has its app is still there.
const OWNER_CHECKED_EVERY: Duration = Duration::from_secs(5);

/// What a sync has made of a unit.
struct Assessment {
    state: State,
    /// The unit is applied, so what comes after it may go ahead if it is healthy.
    is_complete: bool,
    notice: Option<Notice>,
}

impl Controller<'_> {
    pub(super) fn on_reconciled(&mut self, Finished { assignment, task, began, conclusion, mut findings }: Finished) {
        let key = UnitKey::of(assignment.unit());
        let now = Instant::now();
        let running = self.running.remove(&key);
        // The unit may have gone to another replica meanwhile. What its reconcile has done is reported even so.
        let tracked = self.units.remove(&key);
        let is_tracked = tracked.is_some();
        let mut unit = tracked.unwrap_or_else(|| Tracked::new(true, now));
        if let Some(running) = running {
            unit.mirrors.blameless = running.control.blameless.take();
            self.halt_dependents(&running);
        }

        let may_have_changed_health = matches!(
            conclusion,
            Conclusion::Ran { .. }
                | Conclusion::FoundUnhealthy(_)
                | Conclusion::Observed { .. }
                | Conclusion::HeldByDocument { .. }
                | Conclusion::GaveWay
        );
        if may_have_changed_health || !unit.health.has_begun() {
            unit.health.look_soon(now);
        }

        // Another process may have announced that the unit's drift cannot be repaired.
        let may_have_failed_to_repair = unit.schedule.has_failed_to_repair || unit.schedule.state == State::Waiting;
        let mut notice = None;
        if task != Task::Repair {
            // Only `on_sync` makes the state that of the manifests which were rendered.
            (unit.provenance, unit.verdict) = (None, Verdict::Unknown);
        }
        match conclusion {
            Conclusion::GaveWay => {
                unit.schedule.require_fetch(now);
                self.fetch_wanted.notify_one();
            }
            Conclusion::StillOwned => {
                unit.schedule.is_behind = false;
                unit.schedule.sync_by(now + OWNER_CHECKED_EVERY);
            }
            Conclusion::HasNewWaits => unit.schedule.postpone_sync(now),
            Conclusion::NeedsEarlierStages => {
                unit.schedule.postpone_sync(now);
                self.recheck_earlier_stages(&assignment);
            }
            Conclusion::Held(awaited) => {
                unit.inputs = findings.inputs.iter().map(Watched::input).collect();
                notice = self.hold(&mut unit, &assignment, awaited);
            }
            conclusion if task == Task::Repair => notice = on_repair(&mut unit, conclusion, &findings, now),
            conclusion => notice = self.on_sync(&mut unit, &assignment, conclusion, &findings, began),
        }
        self.note_mirrors(&mut unit, &assignment, task, &findings);
        watch(&mut unit, task, &mut findings, now);

        if unit.is_ours {
            let warnings = std::mem::take(&mut findings.warnings).into_iter().map(Notice::of_plan_warning);
            for notice in warnings.chain(notice) {
                if notice.reason == Reason::DriftRepaired {
                    self.metrics.drift_repairs.inc();
                }
                let notice = notice.about(assignment.unit()).at(&assignment.commit.id);
                self.notifier.about_app(notice, findings.location.as_ref());
            }
            let is_in_order = task == Task::Repair || unit.schedule.is_complete;
            let is_known = unit.schedule.state != State::Waiting;
            if may_have_failed_to_repair && !unit.schedule.has_failed_to_repair && is_in_order && is_known {
                let notice = Notice { is_of_repair: true, ..Notice::new(Reason::Recovered, "drift is repaired again") };
                self.notifier.announce(&notice.about(assignment.unit()).at(&assignment.commit.id));
            }
        }
        if is_tracked {
            self.watchers.add(&key, &unit);
            self.units.insert(key, unit);
        }
    }

    fn on_sync(
        &self,
        unit: &mut Tracked,
        assignment: &Assignment,
        conclusion: Conclusion,
        findings: &Findings,
        began: Instant,
    ) -> Option<Notice> {
        let schedule = &mut unit.schedule;
        schedule.on_rendered(self.commit.as_ref().is_some_and(|followed| !assignment.is_at(followed)));
        unit.inputs = findings.inputs.iter().map(Watched::input).collect();
        unit.provenance.clone_from(&findings.provenance);
        let at_gate = if let Conclusion::AtGate(waiting) = &conclusion { Some(waiting.clone()) } else { None };
        let refusal = if let Conclusion::Refused(why) = &conclusion { Some(assignment.refusal(why)) } else { None };
        let Assessment { state, is_complete, notice } = assess(conclusion, findings)?;

        let now = Instant::now();
        let was = schedule.state;
        let is_new_state = schedule.state != state && schedule.state != State::Waiting;
        let resync = spread(self.environment.settings.resync, &UnitKey::of(assignment.unit()));
        schedule.note_digest(findings.digest);
        schedule.has_work_left = findings.has_held_prunes;
        schedule.is_complete = is_complete;
        // From here on an unhealthy unit is watched, which takes neither a render nor a plan.
        schedule.on_synced(if state == State::Unhealthy { State::Synced } else { state }, unit.is_ours, now, resync);
        unit.reported_hold = None;
        unit.health.has_failed_sync = matches!(state, State::Failed | State::Unhealthy);
        if state == State::Unhealthy {
            unit.health.on_waited_in_vain();
        } else if is_complete {
            unit.mirrors.blameless.clear();
        }
        unit.objects.clear();
        unit.owner = findings.owner.clone();
        if unit.owner.is_some() {
            schedule.sync_by(now + OWNER_CHECKED_EVERY);
        }
        unit.gate = None;
        if let Some(waiting) = &at_gate {
            unit.wait_at_gate(waiting, findings.location.as_ref());
        }
        unit.note_refusal(refusal, findings);
        let revision = findings.record.as_ref().and_then(|record| record.newest_revision);
        if unit.is_ours {
            self.metrics.count_sync(state, began.elapsed());
        }
        // An app may have been mended while no agent ran, or by a run that the log tells of in other words.
        let is_told = notice.as_ref().is_some_and(|notice| notice.reason == Reason::Applied && !notice.is_of_prune);
        if unit.is_ours && state == State::Synced && revision.is_some() && !is_told {
            let in_sync = Notice {
                revision,
                ..Notice::new(Reason::InSync, format!("revision {}", revision.unwrap_or_default()))
            };
            self.notifier.announce(&in_sync.about(assignment.unit()).at(&assignment.commit.id));
        }
        let is_repeat = |notice: &Notice| match notice.reason {
            Reason::InSync => !is_new_state,
            Reason::Waiting => was == State::Soaking,
            _ => false,
        };
        notice
            .filter(|notice| !is_repeat(notice))
            .map(|notice| Notice { revision: notice.revision.or(revision), ..notice })
    }

    /// Keeps track of a changed mirror on its way through the stages.
    fn note_mirrors(&mut self, unit: &mut Tracked, assignment: &Assignment, task: Task, findings: &Findings) {
        let now = Instant::now();
        let units = &assignment.commit.deployer.project().units;
        // A repair does not wait for health, so a sync has to find out how the unit has taken the change.
        if task == Task::Repair && findings.has_changed_mirrors {
            unit.schedule.sync_by(now);
        }

        let is_planned = task == Task::Repair || findings.digest.is_some();
        if is_planned {
            unit.mirrors.waits_for = findings.mirror_waits.iter().map(|index| UnitKey::of(&units[*index])).collect();
            unit.schedule.on_mirrors_planned(!unit.mirrors.waits_for.is_empty(), now);
        }
        // The later units that wait for this one look again at once.
        if assignment.unit().originals().next().is_some() {
            let key = UnitKey::of(assignment.unit());
            for later in self.units.values_mut().filter(|later| later.mirrors.waits_for.contains(&key)) {
                later.schedule.repair_by(now);
            }
        }
    }
}

/// Says what to watch from now on.
fn watch(unit: &mut Tracked, task: Task, findings: &mut Findings, now: Instant) {
    if let Some(positions) = findings.positions.take() {
        unit.health.positions = positions;
    }
    if let Some(location) = &findings.location {
        // Only a reconcile that has planned the commit has looked at what others may have done to the record.
        if (findings.digest.is_some() || task == Task::Sync || unit.record.is_none())
            && let Some(record) = findings.record.take()
        {
            unit.record = Some(Watched::record(location, record));
        }
        if let Some(objects) = findings.objects.take() {
            unit.objects = objects.into_iter().map(|object| Watched::object(location, object)).collect();
        }
    }
    // A repair has read the originals of the mirrors, and the next one can follow them.
    if task == Task::Repair {
        unit.objects.extend(findings.inputs.iter().map(Watched::input));
    }
    unit.compare_after_reconcile(now);
}

/// Judges a sync. The result is `None` if it has changed nothing of what is known.
fn assess(conclusion: Conclusion, findings: &Findings) -> Option<Assessment> {
    let suspension = findings.record.as_ref().and_then(|record| record.suspension.as_ref());
    if let Some(suspension) = suspension
        && matches!(conclusion, Conclusion::Refused(_) | Conclusion::Observed { .. })
    {
        let why = suspension.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let notice =
            Notice::new(Reason::Suspended, format!("left alone, since {} has suspended it{why}", suspension.by));
        let is_complete = matches!(conclusion, Conclusion::Observed { is_complete: true });
        return Some(Assessment { state: State::Suspended, is_complete, notice: Some(notice) });
    }
    let (state, notice) = match conclusion {
        Conclusion::Refused(why) => (State::Refused, Some(Notice::refused(why))),
        Conclusion::HeldByDocument { reason, is_complete, .. } => {
            let notice = Notice::new(Reason::Suspended, format!("left alone, since {reason}"));
            return Some(Assessment { state: State::Suspended, is_complete, notice: Some(notice) });
        }
        Conclusion::AtGate(waiting) => {
            let WaitingRelease { revision, stage, since, soaks_until, .. } = waiting.release;
            let (state, notice) = if waiting.release.awaits_approval() {
                let text =
                    format!("revision {revision} waits for an approval to go to stage {stage}: {}", waiting.command);
                (State::Paused, Notice::new(Reason::AwaitingApproval, text))
            } else {
                let text = format!("revision {revision} soaks until {:.0}", soaks_until.unwrap_or(since));
                (
                    State::Soaking,
                    Notice::new(Reason::Waiting, text)
                        .because(Vec::from_iter(waiting.release.trouble.map(|it| Diagnostic::warning(it.message)))),
                )
            };
            (state, Some(Notice { revision: Some(revision), occasion: since.to_string(), ..notice }))
        }
        Conclusion::Deleted => (State::Synced, Some(Notice::new(Reason::Deleted, "it is no longer declared"))),
        Conclusion::Observed { is_complete: true } => (State::Synced, None),
        Conclusion::Observed { is_complete: false } => (State::Waiting, None),
        Conclusion::CanaryUnmoved(State::Withdrawn) => {
            let notice = Notice::new(Reason::CanaryWithdrawn, "the canary of these manifests was withdrawn");
            (State::Withdrawn, Some(notice))
        }
        Conclusion::CanaryUnmoved(state) => (state, None),
        Conclusion::RolledBack => {
            let text = "these manifests have failed and were rolled back, so they are not tried again";
            (State::Failed, Some(Notice::new(Reason::RolledBack, text)))
        }
        Conclusion::FoundUnhealthy(summary) if findings.has_changed_rules => {
            let notice =
                Notice::new(Reason::Warning, "its new health rules are stored, and the app does not meet them");
            (State::Unhealthy, Some(notice.because(summary.diagnostics)))
        }
        // Whether the lack of health is an outage is for the watch of health to say.
        Conclusion::FoundUnhealthy(_) => (State::Unhealthy, None),
        Conclusion::Ran { summary, is_new_revision } => {
            let (state, notice) = assess_run(&summary, is_new_revision, findings);
            (state, Some(Notice { revision: summary.revision, ..notice.because(summary.diagnostics) }))
        }
        _ => return None,
    };
    Some(Assessment { state, is_complete: matches!(state, State::Synced | State::Unhealthy), notice })
}

fn assess_run(summary: &Summary, is_new_revision: bool, findings: &Findings) -> (State, Notice) {
    let revision = format!("revision {}", summary.revision.unwrap_or_default());
    match summary.outcome {
        Outcome::Succeeded => {
            let notice = match (is_new_revision, summary.changed.is_empty()) {
                (true, true) => Notice::new(Reason::Applied, revision),
                (false, true) if findings.has_changed_rules => {
                    Notice::new(Reason::Applied, format!("{revision}: new health rules"))
                }
                (false, true) => Notice::new(Reason::InSync, revision),
                (_, false) => tell_changes(summary, is_new_revision, findings),
            };
            (State::Synced, notice)
        }
        Outcome::Paused => {
            let notice = Notice::new(Reason::CanaryPaused, format!("{revision} waits for a promotion"));
            (State::Paused, Notice { occasion: format!("{:?}", findings.canary_steps.values()), ..notice })
        }
        Outcome::Withdrawn => (State::Withdrawn, Notice::new(Reason::CanaryWithdrawn, revision)),
        _ if is_new_revision => (State::Failed, Notice::new(Reason::Failed, format!("{revision} has failed"))),
        // The revision was completed earlier, and keeps its outcome.
        _ => (State::Failed, Notice::new(Reason::Failed, format!("{revision} cannot be applied again"))),
    }
}

/// Tells what a run that has succeeded has written, and apart from that, what has left the app.
fn tell_changes(summary: &Summary, is_new_revision: bool, findings: &Findings) -> Notice {
    let gone = [("pruned", &findings.pruned), ("released", &findings.released)];
    let mut written = summary.changed.clone();
    written.retain(|id| gone.iter().all(|(_, ids)| !ids.contains(id)));
    let gone = gone.iter().filter(|(_, ids)| !ids.is_empty()).map(|(what, ids)| format!("{what} {}", first_few(ids)));
    let gone: Vec<_> = gone.collect();
    if !is_new_revision && (gone.is_empty() || !written.is_empty()) {
        let repaired = Notice::repaired(&written, &findings.drift);
        return Notice { message: [vec![repaired.message], gone].concat().join("; "), ..repaired };
    }
    let parts = Vec::from_iter((!written.is_empty()).then(|| first_few(&written)).into_iter().chain(gone));
    let text = format!("revision {}: {}", summary.revision.unwrap_or_default(), parts.join("; "));
    Notice { revision: summary.revision, is_of_prune: !is_new_revision, ..Notice::new(Reason::Applied, text) }
}

fn on_repair(unit: &mut Tracked, conclusion: Conclusion, findings: &Findings, now: Instant) -> Option<Notice> {
    let failed = |why: Vec<Diagnostic>| Notice {
        is_of_repair: true,
        ..Notice::new(Reason::Failed, "drift cannot be repaired").because(why)
    };
    let notice = match conclusion {
        Conclusion::Ran { summary, .. } if summary.outcome == Outcome::Succeeded => {
            Some(tell_changes(&summary, false, findings))
        }
        Conclusion::Ran { summary, .. } | Conclusion::FoundUnhealthy(summary) => Some(failed(summary.diagnostics)),
        Conclusion::Refused(why) => Some(failed(why)),
        _ => None,
    };
    unit.schedule.on_repair(notice.as_ref().is_some_and(|notice| notice.reason == Reason::Failed), now);
    // The objects are watched anew only if the repair has found them in order. Otherwise they would differ for ever.
    unit.objects.clear();
    notice
}

/// A time between half of `period` and all of it, so that a thousand apps do not come due at once.
fn spread(period: Duration, key: &UnitKey) -> Duration {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    period.mul_f64(0.5 + (hasher.finish() % 1000) as f64 / 2000.0)
}
