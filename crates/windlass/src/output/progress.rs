//! A run's events as they happen: a live view on a terminal, plain lines elsewhere, or JSON lines.

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use windlass_engine::{Cluster, Event, Outcome, Summary};
use windlass_manifest::ObjectId;
use windlass_plan::{Action, App, Goal, PlanDocument};

use super::terminal::{self, BAD, GOOD, NOTABLE, STRONG, paint, printable};
use super::{Format, Label, canary, diagnostics, plan};

/// In a log, a wait is mentioned once it has lasted this long, and then as often as its reason changes.
const WORTH_A_LINE: Duration = Duration::from_secs(2);
const MOST_WAITS_SHOWN: usize = 8;
const MOST_NAMED: usize = 8;

pub struct Progress {
    format: Format,
    view: Mutex<View>,
}

struct View {
    app: App,
    /// The arguments that name it in a command.
    naming: String,
    goal: Goal,
    rollback_to: Option<u64>,
    is_partial: bool,
    label: Option<Label>,
    width: usize,
    began: Instant,
    stage_began: Instant,
    done: usize,
    total: usize,
    /// Each reason, and whether it has been printed.
    waiting: BTreeMap<ObjectId, (String, bool)>,
    last_told: HashMap<ObjectId, Instant>,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(
        format: Format,
        cluster: &Cluster,
        document: &PlanDocument,
        rollback_to: Option<u64>,
        label: Option<Label>,
    ) -> Self {
        let widths = document.steps.iter().map(|step| plan::name(&step.id, &document.app).chars().count());
        let width = widths.filter(|width| *width <= 50).max().unwrap_or(0);
        let (goal, is_partial) = (document.goal, !document.only.is_empty());
        let view = View { goal, rollback_to, is_partial, width, ..View::of(cluster, &document.app, label) };
        Self { format, view: view.into() }
    }

    /// For a run that goes on with a plan that was shown earlier.
    pub fn without_plan(format: Format, cluster: &Cluster, app: &App) -> Self {
        Self { format, view: View::of(cluster, app, None).into() }
    }

    pub fn show(&self, event: &Event) {
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        if self.format == Format::Text {
            return view.show(event);
        }
        // A run is not given up because nobody reads its events any more.
        let _ = Label::print_json(view.label.as_ref(), event);
    }

    pub fn finish(&self, summary: &Summary) {
        #[derive(serde::Serialize)]
        #[serde(tag = "event", rename_all = "camelCase")]
        enum Last<'a> {
            Finished(&'a Summary),
        }
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        view.bar.take().iter().for_each(ProgressBar::finish_and_clear);
        view.waiting.clear();
        if self.format != Format::Text {
            let _ = Label::print_json(view.label.as_ref(), &Last::Finished(summary));
        }
        if summary.outcome != Outcome::Succeeded {
            view.tell(&view.failure(summary));
        } else if self.format == Format::Text {
            view.tell(&view.success(summary));
        }
    }

    /// Awaits `run`, and lets a log hear of its waits as they become long.
    pub async fn following<T>(&self, run: impl Future<Output = T>) -> T {
        let mut run = std::pin::pin!(run);
        loop {
            match tokio::time::timeout(Duration::from_secs(1), &mut run).await {
                Ok(result) => return result,
                Err(_) => self.tick(),
            }
        }
    }

    fn tick(&self) {
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        if view.bar.is_none() && view.stage_began.elapsed() >= WORTH_A_LINE {
            view.log_waits();
        }
    }
}

fn is_live_terminal() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("CI").is_none()
        && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

fn seconds(elapsed: Duration) -> String {
    if elapsed.as_secs() < 10 { format!("{:.1}s", elapsed.as_secs_f32()) } else { format!("{}s", elapsed.as_secs()) }
}

impl View {
    fn of(cluster: &Cluster, app: &App, label: Option<Label>) -> Self {
        let naming = match label.as_ref().and_then(Label::target) {
            Some(target) => format!("{} --target {target}", app.name),
            None => cluster.naming(app),
        };
        Self {
            app: app.clone(),
            naming,
            goal: Goal::Apply,
            rollback_to: None,
            is_partial: false,
            label,
            width: 0,
            began: Instant::now(),
            stage_began: Instant::now(),
            done: 0,
            total: 0,
            waiting: BTreeMap::new(),
            last_told: HashMap::new(),
            bar: None,
        }
    }

    fn show(&mut self, event: &Event) {
        match event {
            Event::AwaitingLock { holder } => {
                self.tell(&format!("Waiting for the app's lock, held by {}\n", printable(holder)))
            }
            Event::Started { steps } => {
                (self.total, self.began, self.stage_began) = (*steps, Instant::now(), Instant::now());
                self.bar = (self.label.is_none() && is_live_terminal()).then(|| live_bar(*steps));
            }
            Event::Wave { phase, wave } => {
                self.stage_began = Instant::now();
                self.bar.iter().for_each(|bar| bar.set_prefix(plan::stage_name(*phase, *wave)));
            }
            Event::Written { .. } => {}
            Event::Waiting { object, reason } => {
                if self.waiting.get(object).is_none_or(|(before, _)| before != reason) {
                    self.waiting.insert(object.clone(), (reason.clone(), false));
                }
            }
            Event::Canary(position) => {
                self.waiting.remove(&position.deployment);
                self.stage_began = Instant::now();
                self.tell(&self.line("", &paint(STRONG, "canary"), &position.deployment, &canary::position(position)));
            }
            Event::Measured { object, measurement } => {
                self.tell(&self.line("", &canary::verdict(measurement), object, &measurement.to_string()));
            }
            Event::Warning { diagnostic } => self.tell(&diagnostics::describe(diagnostic)),
            Event::Done { object, action } => self.finish(object, *action, true),
            Event::Failed { object, action } => self.finish(object, *action, false),
        }
        if let Some(bar) = &self.bar {
            let line = |(id, (reason, _)): (&ObjectId, &(String, bool))| {
                format!("\n  {}", printable(format!("{}: {reason}", plan::name(id, &self.app))))
            };
            let mut message: String = self.waiting.iter().take(MOST_WAITS_SHOWN).map(line).collect();
            if self.waiting.len() > MOST_WAITS_SHOWN {
                message += &format!("\n  and {} more", self.waiting.len() - MOST_WAITS_SHOWN);
            }
            bar.set_position(self.done as u64);
            bar.set_message(terminal::concealed(&message).into_owned());
        }
    }

    fn tell(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| terminal::tell(text)),
            None => Label::tell(self.label.as_ref(), text),
        }
    }

    fn line(&self, counter: &str, verdict: &str, id: &ObjectId, what: &str) -> String {
        let name = format!("{:1$}", plan::name(id, &self.app), self.width);
        format!(
            "{counter:0$} {verdict} {1}  {2}\n",
            self.total.to_string().len() * 2 + 3,
            printable(name),
            printable(what)
        )
    }

    fn log_waits(&mut self) {
        /// A log that stays silent for long looks hung, and some CI systems end the job.
        const REMINDER: Duration = Duration::from_secs(30);
        for (id, (reason, is_told)) in std::mem::take(&mut self.waiting) {
            if !is_told || self.last_told.get(&id).is_some_and(|told| told.elapsed() >= REMINDER) {
                self.tell(&self.line("", &paint(NOTABLE, "wait  "), &id, &reason));
                self.last_told.insert(id.clone(), Instant::now());
            }
            self.waiting.insert(id, (reason, true));
        }
    }

    fn finish(&mut self, id: &ObjectId, action: Action, succeeded: bool) {
        self.waiting.remove(id);
        // Unchanged objects are only waited for, and SyncFail hooks come on top of the plan.
        let is_counted = action != Action::Unchanged && self.done < self.total;
        self.done += usize::from(is_counted);
        let counter = if is_counted {
            format!("[{:2$}/{}]", self.done, self.total, self.total.to_string().len())
        } else {
            String::new()
        };
        let what = match action {
            _ if !succeeded => "",
            Action::Create => "created",
            Action::Update => "updated",
            Action::Adopt => "adopted",
            Action::Replace => "replaced",
            Action::Hook => "completed",
            Action::Delete if self.goal == Goal::Apply => "pruned",
            Action::Delete => "deleted",
            Action::Release => "released",
            Action::Unknown | Action::Unchanged => "healthy",
        };
        let verdict = if succeeded { paint(GOOD, "ok    ") } else { paint(BAD.bold(), "FAILED") };
        self.tell(&self.line(&counter, &verdict, id, &format!("{what:9}  {}", seconds(self.stage_began.elapsed()))));
    }

    fn success(&self, summary: &Summary) -> String {
        let (name, elapsed) = (&self.app.name, seconds(self.began.elapsed()));
        match summary.revision {
            None if self.goal == Goal::Forget => format!("Forgot {name} in {elapsed}; its objects keep running.\n"),
            None => format!("Deleted {name} in {elapsed}.\n"),
            Some(_) if self.total == 0 => String::new(),
            Some(_) if self.is_partial => {
                format!("Applied a part of {name} in {elapsed}; a full apply does the rest.\n")
            }
            Some(number) => match self.rollback_to {
                Some(old) => {
                    format!("Rolled {name} back to revision {old} in {elapsed}; it is now revision {number}.\n")
                }
                None => format!("Applied revision {number} of {name} in {elapsed}.\n"),
            },
        }
    }

    fn failure(&self, summary: &Summary) -> String {
        let mut text: String = summary.diagnostics.iter().map(diagnostics::describe).collect();
        if matches!(summary.outcome, Outcome::Paused | Outcome::Withdrawn) {
            let changed = Some(self.names(&summary.changed)).filter(|names| !names.is_empty());
            return text + &canary::ending(summary.outcome, &self.naming, changed);
        }
        if summary.outcome == Outcome::Interrupted {
            text += &format!("{}: interrupted\n", paint(BAD.bold(), "error"));
        }
        let changed = if summary.changed.is_empty() { "nothing".into() } else { self.names(&summary.changed) };
        text += &format!("{}  Changed: {changed}.\n", paint(STRONG, "Now:"));
        if !summary.not_started.is_empty() {
            text += &format!("      Not done: {}.\n", self.names(&summary.not_started));
        }
        let fix = if summary.outcome == Outcome::Failed { "fix the cause and " } else { "" };
        let command = match self.goal {
            Goal::Apply if self.rollback_to.is_some() => "roll back",
            Goal::Apply => "apply",
            Goal::Delete => "delete",
            Goal::Forget => "forget",
        };
        format!("{text}{}: {fix}{command} again; finished steps are not repeated\n", paint(STRONG, "hint"))
    }

    fn names(&self, ids: &[ObjectId]) -> String {
        let names: Vec<_> = ids.iter().take(MOST_NAMED).map(|id| plan::name(id, &self.app)).collect();
        let more = if ids.len() > MOST_NAMED { format!(" and {} more", ids.len() - MOST_NAMED) } else { String::new() };
        printable(names.join(", ") + &more)
    }
}

fn live_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {pos}/{len} {elapsed}{msg}");
    let bar = ProgressBar::new(steps as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
