//! One app's run as it happens: a live view on a terminal, and plain lines elsewhere.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use windlass_deploy::{AppRef, Event, Outcome, SettlingFor, Summary};
use windlass_manifest::ObjectId;
use windlass_plan::{Action, App, Goal, PlanDocument};
use windlass_rollout::CanaryPhase;
use windlass_words::{self as words, plan, state};

use super::label::Label;
use super::terminal::{BAD, GOOD, NOTABLE, STRONG, paint, printable};
use super::{canary, diagnostics};

/// In a log, a wait is mentioned once it has lasted this long, and then once for each new reason.
const WORTH_A_LINE: Duration = Duration::from_secs(2);
/// How long a log may say nothing of a wait. One that stays silent for long looks hung, and some CI systems end the job.
const REMINDER: Duration = Duration::from_secs(30);
const MOST_WAITS_SHOWN: usize = 8;
const MOST_NAMED: usize = 8;

pub struct ProgressView {
    app: App,
    /// The arguments that name the app in a command.
    naming: String,
    label: Label,
    goal: Goal,
    pub rollback_to: Option<u64>,
    is_partial: bool,
    /// The run has waited for settling, and so needs a last line even if it has changed nothing.
    has_settled: bool,
    /// The canary was last seen giving its traffic back.
    is_withdrawing: bool,
    /// The width of the column of names.
    width: usize,
    began: Instant,
    wave_began: Instant,
    done: usize,
    total: usize,
    /// The objects that are being waited for, each with the reason.
    waits: BTreeMap<ObjectId, String>,
    /// The reasons that a log has given in this run. A state that comes and goes is told once.
    logged: HashSet<(ObjectId, String)>,
    logged_at: Instant,
    bar: Option<ProgressBar>,
}

fn is_live_terminal() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("CI").is_none()
        && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

fn seconds(elapsed: Duration) -> String {
    if elapsed.as_secs() < 10 { format!("{:.1}s", elapsed.as_secs_f32()) } else { format!("{}s", elapsed.as_secs()) }
}

impl ProgressView {
    pub fn new(app: &AppRef, label: Label) -> Self {
        let naming = match &app.target {
            Some(target) if label.is_shown() => format!("{} --target {target}", app.app.name),
            _ => app.naming.clone(),
        };
        Self {
            app: app.app.clone(),
            naming,
            label,
            goal: Goal::Apply,
            rollback_to: None,
            is_partial: false,
            has_settled: false,
            is_withdrawing: false,
            width: 0,
            began: Instant::now(),
            wave_began: Instant::now(),
            done: 0,
            total: 0,
            waits: BTreeMap::new(),
            logged: HashSet::new(),
            logged_at: Instant::now(),
            bar: None,
        }
    }

    /// Takes note of the plan that the next events are about.
    pub fn set_plan(&mut self, document: &PlanDocument) {
        let widths = document.steps.iter().map(|step| words::name(&step.id, &document.app).chars().count());
        self.width = widths.filter(|width| *width <= 50).max().unwrap_or(0);
        self.goal = document.goal;
        self.is_partial = !document.only.is_empty();
    }

    /// Shows one of the executor's events.
    pub fn show(&mut self, event: &Event) {
        match event {
            Event::AwaitingLock { holder } => {
                self.tell(&format!("Waiting for the app's lock, held by {}\n", printable(holder)))
            }
            Event::Started { steps } => {
                self.total = *steps;
                self.done = 0;
                self.logged.clear();
                self.began = Instant::now();
                self.wave_began = Instant::now();
                if !self.label.is_shown() && is_live_terminal() {
                    self.bar = Some(live_bar(*steps));
                }
            }
            Event::Wave { phase, wave } => {
                self.wave_began = Instant::now();
                if let Some(bar) = &self.bar {
                    bar.set_prefix(plan::wave_name(*phase, *wave));
                }
            }
            Event::Waiting { object, reason } => {
                self.waits.insert(object.clone(), reason.clone());
            }
            Event::Canary(position) => {
                self.is_withdrawing = position.phase == CanaryPhase::Withdrawing;
                self.waits.remove(&position.deployment);
                self.wave_began = Instant::now();
                self.tell(&self.line("", &paint(STRONG, "canary"), &position.deployment, &canary::position(position)));
            }
            Event::Settling { objects, time, awaits } => {
                let names = self.names(objects);
                let time = humantime::format_duration(*time);
                self.has_settled = true;
                self.tell(&match (awaits, objects.len()) {
                    (SettlingFor::FirstStatus, _) => format!("Waiting up to {time} for a first status of {names}.\n"),
                    (_, 1) => format!("Seeing that {names} stays healthy for {time}.\n"),
                    _ => format!("Seeing that {names} stay healthy for {time}.\n"),
                });
                if let Some(bar) = &self.bar {
                    bar.set_prefix("Settling");
                }
            }
            Event::Restoring { objects, steps } => {
                self.total = self.done + steps;
                self.tell(&format!("Putting back what has changed in {} while the hooks ran.\n", self.names(objects)));
                if let Some(bar) = &self.bar {
                    bar.set_length(self.total as u64);
                }
            }
            Event::Settled => self.waits.clear(),
            Event::Measured { object, measurement } => {
                self.tell(&self.line("", &canary::verdict(measurement), object, &measurement.to_string()));
            }
            Event::Warning { diagnostic } => self.tell(&diagnostics::describe(diagnostic)),
            Event::Done { object, action } => self.finish(object, *action, true),
            Event::Failed { object, action } => self.finish(object, *action, false),
            Event::Finished(summary) => {
                if let Some(bar) = self.bar.take() {
                    bar.finish_and_clear();
                }
                self.waits.clear();
                if summary.outcome == Outcome::Succeeded {
                    self.tell(&self.success(summary));
                }
            }
            _ => {}
        }
        self.update_bar();
    }

    fn update_bar(&self) {
        let Some(bar) = &self.bar else { return };
        let mut message = String::new();
        for (id, reason) in self.waits.iter().take(MOST_WAITS_SHOWN) {
            message += &format!("\n  {}", printable(format!("{}: {reason}", words::name(id, &self.app))));
        }
        if self.waits.len() > MOST_WAITS_SHOWN {
            message += &format!("\n  and {} more", self.waits.len() - MOST_WAITS_SHOWN);
        }
        bar.set_position(self.done as u64);
        bar.set_message(message);
    }

    pub fn tell(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| self.label.tell(text)),
            None => self.label.tell(text),
        }
    }

    fn line(&self, counter: &str, verdict: &str, id: &ObjectId, what: &str) -> String {
        let name = format!("{:1$}", words::name(id, &self.app), self.width);
        format!(
            "{counter:0$} {verdict} {1}  {2}\n",
            self.total.to_string().len() * 2 + 3,
            printable(name),
            printable(what)
        )
    }

    /// Mentions the waits that have become long, unless a live view shows them.
    pub fn log_waits(&mut self) {
        if self.bar.is_some() || self.wave_began.elapsed() < WORTH_A_LINE {
            return;
        }
        for line in self.new_wait_lines(Instant::now()) {
            self.tell(&line);
        }
    }

    fn new_wait_lines(&mut self, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, reason) in &self.waits {
            if self.logged.insert((id.clone(), reason.clone())) {
                lines.push(self.line("", &paint(NOTABLE, "wait  "), id, reason));
            }
        }
        if lines.is_empty() && !self.waits.is_empty() && now - self.logged_at >= REMINDER {
            let ids: Vec<_> = self.waits.keys().cloned().collect();
            lines.push(format!("Still waiting for {} after {}.\n", self.names(&ids), seconds(now - self.began)));
        }
        if !lines.is_empty() {
            self.logged_at = now;
        }
        lines
    }

    fn finish(&mut self, id: &ObjectId, action: Action, succeeded: bool) {
        self.waits.remove(id);
        // Unchanged objects are only waited for, and SyncFail hooks come on top of the plan.
        let is_counted = action != Action::Unchanged && self.done < self.total;
        self.done += usize::from(is_counted);
        let counter = if is_counted {
            format!("[{:2$}/{}]", self.done, self.total, self.total.to_string().len())
        } else {
            String::new()
        };
        let what = if succeeded { state::done(action, self.goal) } else { "" };
        let verdict = if succeeded { paint(GOOD, "ok    ") } else { paint(BAD.bold(), "FAILED") };
        self.tell(&self.line(&counter, &verdict, id, &format!("{what:9}  {}", seconds(self.wave_began.elapsed()))));
    }

    fn success(&self, summary: &Summary) -> String {
        let name = &self.app.name;
        let elapsed = seconds(self.began.elapsed());
        match summary.revision {
            None if self.goal == Goal::Forget => format!("Forgot {name} in {elapsed}; its objects keep running.\n"),
            None => format!("Deleted {name} in {elapsed}.\n"),
            Some(number) if self.total == 0 && self.has_settled => format!("Revision {number} of {name} is healthy.\n"),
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

    /// Says why the run has not succeeded, what it has left behind, and what to do next.
    pub fn failure(&self, summary: &Summary) -> String {
        let mut text: String = summary.diagnostics.iter().map(diagnostics::describe).collect();
        if matches!(summary.outcome, Outcome::Paused | Outcome::Withdrawn) {
            let changed = Some(self.names(&summary.changed)).filter(|names| !names.is_empty());
            return text + &canary::ending(summary.outcome, self.is_withdrawing, &self.naming, changed);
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
        let names: Vec<_> = ids.iter().take(MOST_NAMED).map(|id| words::name(id, &self.app)).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gives_each_reason_once_and_breaks_a_long_silence() {
        let app = App { name: "shop".into(), namespace: "shop".into() };
        let app = AppRef { app, target: None, context: String::new(), naming: String::new() };
        let mut view = ProgressView::new(&app, Label::default());
        let object = ObjectId::new("apps", "Deployment", "shop", "web");
        for (second, reason, want) in [
            (3, "down", Some("down")),
            (4, "up", Some("up")),
            (5, "down", None),
            (33, "up", None),
            (34, "up", Some("Still waiting for Deployment/web after 34s.")),
            (35, "down", None),
            (64, "down", Some("Still waiting for Deployment/web after 64s.")),
        ] {
            view.show(&Event::Waiting { object: object.clone(), reason: reason.into() });
            let lines = view.new_wait_lines(view.began + Duration::from_secs(second));
            let ends: Vec<_> = lines.iter().filter_map(|line| line.trim_end().rsplit("  ").next()).collect();
            assert_eq!(ends, Vec::from_iter(want), "at {second}");
        }
    }
}
