//! The actions that visitors have begun. Each is a task of the server, and so goes on when its tab is closed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use windlass_deploy::fleet::Place;
use windlass_deploy::{AppRef, CancellationToken, Envelope, Event, Outcome, Run};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::Goal;
use windlass_words::{self as words, plan, project, state};

use crate::Problems;
use crate::parts::badges::Tone;
use crate::site::Site;
use crate::visit::Visit;
use crate::visitors::random;

const MOST_FINISHED_KEPT: usize = 50;
const MOST_ENTRIES: usize = 400;
const MOST_PROBLEMS: usize = 30;

#[derive(Default)]
pub(crate) struct Runs(Mutex<VecDeque<Arc<KeptRun>>>);

pub(crate) struct KeptRun {
    pub id: String,
    pub title: String,
    /// The app. It is `None` for the whole project.
    pub place: Option<Place>,
    pub began: Timestamp,
    pub stop: CancellationToken,
    pub journal: Mutex<Journal>,
    user: Option<String>,
}

/// What has happened in a run so far.
#[derive(Default)]
pub(crate) struct Journal {
    /// The newest entries, and the number of those before them.
    pub entries: VecDeque<Entry>,
    pub dropped: usize,
    /// What each object is waited for, by its app's label.
    pub waits: BTreeMap<(String, ObjectId), String>,
    pub problems: Problems,
    pub steps: usize,
    pub steps_done: usize,
    pub has_started: bool,
    pub has_warned: bool,
    pub outcome: Option<Outcome>,
}

pub(crate) struct Entry {
    pub time: Timestamp,
    pub app: String,
    pub tone: Tone,
    pub text: String,
}

impl Runs {
    pub fn start<F>(
        &self,
        visit: &Visit,
        title: String,
        place: Option<Place>,
        work: impl FnOnce(Visit, Arc<KeptRun>) -> F,
    ) -> Result<Arc<KeptRun>, Diagnostic>
    where
        F: Future<Output = Result<Outcome, Problems>> + Send + 'static,
    {
        let (site, user) = (visit.site.clone(), visit.visitor.user().map(String::from));
        let (id, began, stop, journal) = (random()?, Timestamp::now(), site.stop.child_token(), Mutex::default());
        let run = Arc::new(KeptRun { id, title, place, began, stop, journal, user });
        let mut kept = self.0.lock();
        kept.push_front(run.clone());
        let mut finished = 0;
        kept.retain(|it| {
            finished += usize::from(it.is_finished());
            !it.is_finished() || finished <= MOST_FINISHED_KEPT
        });
        let (task, ending) = (tokio::spawn(work(visit.clone(), run.clone())), run.clone());
        tokio::spawn(async move {
            let ended = task.await.unwrap_or_else(|_| Err(Diagnostic::error("the run has ended unexpectedly").into()));
            let mut journal = ending.journal.lock();
            journal.waits.clear();
            journal.outcome = Some(*ended.as_ref().unwrap_or(&Outcome::Failed));
            journal.problems.extend(ended.err().unwrap_or_default());
            drop(journal);
            site.work.send_replace(());
        });
        Ok(run)
    }

    /// The visitor's own runs, the newest first.
    pub fn of(&self, visit: &Visit) -> Vec<Arc<KeptRun>> {
        self.0.lock().iter().filter(|run| run.user.as_deref() == visit.visitor.user()).cloned().collect()
    }

    pub fn get(&self, visit: &Visit, id: &str) -> Option<Arc<KeptRun>> {
        self.of(visit).into_iter().find(|run| run.id == id)
    }

    pub fn unfinished(&self) -> Vec<Arc<KeptRun>> {
        self.0.lock().iter().filter(|run| !run.is_finished()).cloned().collect()
    }
}

impl KeptRun {
    pub fn is_finished(&self) -> bool {
        self.journal.lock().outcome.is_some()
    }

    /// Writes the run's events into the journal, to its end.
    pub async fn follow(&self, site: &Site, mut run: Run) -> Outcome {
        while let Some(envelope) = run.next().await {
            self.journal.lock().note(envelope);
            site.work.send_replace(());
        }
        run.finish().await.outcome()
    }
}

fn label(name: &str, target: Option<&str>) -> String {
    target.map_or(name.into(), |target| format!("{name} at {target}"))
}

impl Journal {
    pub fn write(&mut self, app: &str, tone: Tone, text: String) {
        self.entries.push_back(Entry { time: Timestamp::now(), app: app.into(), tone, text });
        if self.entries.len() > MOST_ENTRIES {
            self.entries.pop_front();
            self.dropped += 1;
        }
    }

    fn report(&mut self, app: &str, problems: Problems) {
        let room = MOST_PROBLEMS.saturating_sub(self.problems.len());
        let about_app = |it: Diagnostic| if app.is_empty() { it } else { it.about(app) };
        self.problems.extend(problems.into_iter().take(room).map(about_app));
    }

    fn note(&mut self, Envelope { app, event, .. }: Envelope) {
        let who =
            app.as_deref().map(|AppRef { app, target, .. }| label(&app.name, target.as_deref())).unwrap_or_default();
        let name = |id: &ObjectId| app.as_ref().map_or_else(|| id.to_string(), |it| words::name(id, &it.app));
        let (tone, text) = match event {
            Event::Plan { .. } | Event::Written { .. } | Event::Settled => return,
            Event::ProjectPlan { plan } => return self.report("", plan.problems()),
            Event::Error { diagnostics } => return self.report(&who, diagnostics),
            Event::Waiting { object, reason } => return drop(self.waits.insert((who, object), reason)),
            Event::Started { steps } => {
                (self.steps, self.has_started) = (self.steps + steps, true);
                return;
            }
            Event::ProjectFinished { results } => {
                for result in results.iter().filter(|it| project::result(it) != "unchanged") {
                    self.write(&label(&result.app, result.target.as_deref()), Tone::Plain, project::result(result));
                }
                return;
            }
            Event::Finished(summary) => {
                self.waits.retain(|(app, _), _| *app != who);
                return self.report(&who, summary.diagnostics);
            }
            Event::Done { object, action } => {
                self.waits.remove(&(who.clone(), object.clone()));
                self.steps_done += 1;
                (Tone::Good, format!("{} {}", state::done(action, Goal::Apply), name(&object)))
            }
            Event::Failed { object, .. } => (Tone::Bad, format!("{} has failed", name(&object))),
            Event::Wave { phase, wave } => (Tone::Quiet, plan::wave_name(phase, wave)),
            Event::PlanningAgain { .. } => (Tone::Warn, "The cluster has changed; planning again.".into()),
            Event::Gate(release) => (Tone::Warn, state::at_gate(&release)),
            Event::Approved(release) if release.is_of_agent => {
                (Tone::Good, format!("Approved revision {}. The agent carries it out.", release.revision))
            }
            Event::Approved(release) => (Tone::Good, format!("Approved revision {}.", release.revision)),
            Event::AwaitingLock { holder } => (Tone::Busy, format!("Waiting for the app's lock, held by {holder}.")),
            Event::Warning { diagnostic } => {
                self.has_warned = true;
                return self.report(&who, diagnostic.into());
            }
            Event::Restoring { .. } => (Tone::Busy, "Putting back what has changed while the hooks ran.".into()),
            Event::Settling { time, .. } => (Tone::Busy, format!("Seeing that it stays healthy for {time:?}.")),
            Event::Canary(position) => (Tone::Busy, format!("{}: {position}", name(&position.deployment))),
            Event::Measured { object, measurement } => {
                (Tone::of_verdict(measurement.verdict), format!("{}: {measurement}", name(&object)))
            }
            Event::Command { handed_over: true, .. } => {
                (Tone::Good, "The process that runs the canary has taken the order, and carries it out.".into())
            }
            Event::Command { rollouts, .. } if rollouts.is_empty() => return,
            Event::Command { .. } => (Tone::Good, "Argo Rollouts carries the order out.".into()),
            Event::RollingBack { revision } => (Tone::Warn, format!("Rolling back to revision {revision}.")),
        };
        self.write(&who, tone, text);
    }
}
