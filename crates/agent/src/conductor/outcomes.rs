//! From a pass's report to the unit's state, and to what is said of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;
use windlass_engine::{Outcome, RecordSummary, Summary, WatchFilter};
use windlass_manifest::ObjectId;

use super::tracked::{Key, Tracked, key_of};
use super::{Conductor, Finished};
use crate::lookout::{Expectation, Likeness};
use crate::pass::{Report, Verdict};
use crate::slot::{State, Task};
use crate::{Notice, Reason};

const MOST_NAMED: usize = 8;

impl Conductor<'_> {
    pub(super) fn conclude(&mut self, Finished { assignment, task, began, mut report }: Finished) {
        let (key, now) = (key_of(assignment.unit()), Instant::now());
        self.under_way.remove(&key);
        let mut handed_on = Tracked::new(true, now);
        let unit = self.units.get_mut(&key).unwrap_or(&mut handed_on);
        let notice = match std::mem::take(&mut report.verdict) {
            Verdict::Overtaken
            | Verdict::Interrupted
            | Verdict::Ran { summary: Summary { outcome: Outcome::Interrupted, .. }, .. } => {
                unit.slot.doubt(now);
                self.fetch_wanted.notify_one();
                None
            }
            verdict if task == Task::Repair => repaired(unit, verdict, now),
            verdict => {
                unit.slot.is_behind = self.followed.as_ref().is_some_and(|(it, _)| it.id != assignment.commit.id);
                unit.inputs = inputs(&report);
                judge(verdict, &report).and_then(|(state, is_through, notice)| {
                    let is_news = unit.slot.state != state && unit.slot.state != State::Waiting;
                    unit.slot.note_digest(report.digest);
                    unit.slot.has_work_left = report.has_work_left;
                    unit.slot.settle(state, unit.is_ours, now, spread(self.settings.resync, &key));
                    (unit.slot.is_through, unit.objects) = (is_through, Vec::new());
                    if unit.is_ours {
                        self.metrics.syncs.get_or_create(&vec![("result", state.name())]).inc();
                        self.metrics.sync_seconds.observe(began.elapsed().as_secs_f64());
                    }
                    notice.filter(|notice| notice.reason != Reason::InSync || is_news)
                })
            }
        };
        // A comparison has not looked at what others may have done to the record.
        if task == Task::Sync || report.digest.is_some() || unit.record.is_none() {
            unit.record = record(&report).or(unit.record.take());
        }
        if let Some(objects) = report.objects.take() {
            unit.objects = objects;
        }
        // A repair has read the originals of the mirrors, and the next one can follow them.
        unit.objects.extend(inputs(&report).into_iter().filter(|_| task == Task::Repair));
        unit.check_after_pass(now);
        unit.enter_in(&mut self.concerned, &key);
        if unit.is_ours {
            let warned = report
                .warnings
                .into_iter()
                .map(|it| Notice::new(Reason::Warning, "the plan has a warning").because(it));
            for notice in warned.chain(notice) {
                if notice.reason == Reason::DriftRepaired {
                    self.metrics.drift_repairs.inc();
                }
                self.announcer.of_app(notice.about(assignment.unit()).at(&assignment.commit.id), report.place.as_ref());
            }
        }
    }
}

/// The state, whether what comes after the unit may go ahead, and what to say. None if nothing has changed.
fn judge(verdict: Verdict, report: &Report) -> Option<(State, bool, Option<Notice>)> {
    let told = |state, reason, text: &str, why| {
        Some((state, state == State::Synced, Some(Notice::new(reason, text).because(why))))
    };
    let suspension = report.record_summary.as_ref().and_then(|record_summary| record_summary.suspension.as_ref());
    let suspended = |is_through| {
        let why = suspension?.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let notice =
            Notice::new(Reason::Suspended, format!("left alone, since {} has suspended it{why}", suspension?.by));
        Some((State::Suspended, is_through, Some(notice)))
    };
    match verdict {
        Verdict::Same | Verdict::Interrupted | Verdict::Overtaken => None,
        Verdict::Refused(why) => {
            suspended(false).or_else(|| told(State::Refused, Reason::Refused, "nothing was changed", why))
        }
        Verdict::Looked { is_through } => {
            suspended(is_through).or(Some((if is_through { State::Synced } else { State::Waiting }, is_through, None)))
        }
        Verdict::Stands(State::Withdrawn) => {
            told(State::Withdrawn, Reason::CanaryWithdrawn, "the canary of these manifests was withdrawn", Vec::new())
        }
        Verdict::Stands(state) => Some((state, false, None)),
        Verdict::Ran { summary, has_written, is_new_revision } => {
            let (revision, why) = (format!("revision {}", summary.revision.unwrap_or_default()), summary.diagnostics);
            let changed = names(&summary.changed);
            match summary.outcome {
                Outcome::Succeeded if summary.changed.is_empty() => {
                    told(State::Synced, if is_new_revision { Reason::Applied } else { Reason::InSync }, &revision, why)
                }
                Outcome::Succeeded if is_new_revision => {
                    told(State::Synced, Reason::Applied, &format!("{revision}: {changed}"), why)
                }
                Outcome::Succeeded => told(State::Synced, Reason::DriftRepaired, &changed, why),
                Outcome::Paused => {
                    told(State::Paused, Reason::CanaryPaused, &format!("{revision} waits for a promotion"), why)
                }
                Outcome::Withdrawn => told(State::Withdrawn, Reason::CanaryWithdrawn, &revision, why),
                _ if has_written => told(State::Failed, Reason::Failed, &format!("{revision} has failed"), why),
                _ => told(State::Unhealthy, Reason::Unhealthy, &format!("{revision} is applied, and not healthy"), why),
            }
        }
    }
}

fn repaired(unit: &mut Tracked, verdict: Verdict, now: Instant) -> Option<Notice> {
    let failed = |why| Some(Notice::new(Reason::Failed, "drift cannot be repaired").because(why));
    let notice = match verdict {
        Verdict::Ran { summary, .. } if summary.outcome == Outcome::Succeeded => {
            Some(Notice::new(Reason::DriftRepaired, names(&summary.changed)))
        }
        Verdict::Ran { summary, .. } => failed(summary.diagnostics),
        Verdict::Refused(why) => failed(why),
        _ => None,
    };
    unit.slot.repaired(notice.as_ref().is_some_and(|notice| notice.reason == Reason::Failed), now);
    // They are expected anew if the pass has found them in order. Otherwise they would differ for ever.
    unit.objects.clear();
    notice
}

fn names(ids: &[ObjectId]) -> String {
    let names: Vec<_> = ids.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    let more = ids.len().checked_sub(MOST_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    names.join(", ") + &more.unwrap_or_default()
}

fn inputs(report: &Report) -> Vec<Expectation> {
    let expectation = |input: &windlass_project::Input| Expectation {
        cluster: input.cluster.clone(),
        id: input.id.clone(),
        filter: WatchFilter::Named(input.id.name.clone()),
        likeness: input.signature.map(Likeness::Object),
    };
    report.inputs.iter().map(expectation).collect()
}

fn record(report: &Report) -> Option<Expectation> {
    let ((cluster, app), record_summary) = report.place.as_ref().zip(report.record_summary.clone())?;
    let likeness = (record_summary != RecordSummary::default()).then(|| Likeness::Record(record_summary.into()));
    Some(Expectation { cluster: cluster.clone(), id: app.record_id(), filter: WatchFilter::Records, likeness })
}

/// Between half of `period` and all of it, so that a thousand apps do not come due at once.
fn spread(period: Duration, key: &Key) -> Duration {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    period.mul_f64(0.5 + (hasher.finish() % 1000) as f64 / 2000.0)
}
