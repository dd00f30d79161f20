//! Prints a run's events, as text or as JSON lines, and turns its outcome into an exit code.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{MissedTickBehavior, interval};
use windlass_deploy::{
    AppRef, CanaryCommand, CancellationToken, Envelope, Event, Outcome, ProjectDocument, ReplanCause, Run,
};
use windlass_manifest::Diagnostic;
use windlass_words::{Detail, name, state};

use super::label::Label;
use super::progress::ProgressView;
use super::{Format, diagnostics, plan, project, terminal};

const PAUSED: u8 = 3;
const WITHDRAWN: u8 = 4;

pub struct RunPrinter {
    format: Format,
    detail: Detail,
    /// The revision that the run returns to, if it is a rollback.
    rollback_to: Option<u64>,
    /// The plan of the whole run, if it is a project's. Each line then has its app's label.
    project: Option<Box<ProjectDocument>>,
    /// The command that the run carries out, if it is a `promote` or an `abort`.
    command: Option<CanaryCommand>,
    /// The view of each app that has had an event, by its name and target.
    views: BTreeMap<(String, Option<String>), ProgressView>,
}

impl RunPrinter {
    pub fn new(format: Format, detail: Detail, rollback_to: Option<u64>) -> Self {
        Self { format, detail, rollback_to, project: None, command: None, views: BTreeMap::new() }
    }

    /// Prints the run to its end. If a plan cannot be printed, the run is stopped through `stop`.
    pub async fn follow(mut self, mut run: Run, stop: &CancellationToken) -> Result<ExitCode, Vec<Diagnostic>> {
        let mut ticks = interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                envelope = run.next() => {
                    let Some(envelope) = envelope else { break };
                    if let Err(why) = self.print(envelope) {
                        stop.cancel();
                        run.finish().await;
                        return Err(why.into());
                    }
                }
                _ = ticks.tick() => {
                    for view in self.views.values_mut() {
                        view.log_waits();
                    }
                }
            }
        }
        Ok(match run.finish().await.outcome() {
            Outcome::Succeeded => ExitCode::SUCCESS,
            Outcome::Failed | Outcome::Interrupted => ExitCode::FAILURE,
            Outcome::Paused => PAUSED.into(),
            Outcome::Withdrawn => WITHDRAWN.into(),
        })
    }

    /// Prints one event. Only a plan that cannot be printed is an error: no run is given up because nobody reads on.
    fn print(&mut self, envelope: Envelope) -> Result<(), Diagnostic> {
        match &envelope.event {
            Event::ProjectPlan { plan } => {
                diagnostics::report(&plan.problems());
                self.print_plan(&envelope, || project::text(plan, self.detail))?;
                self.project = Some(plan.clone());
            }
            Event::Plan { plan } => {
                diagnostics::report(&plan.warnings);
                self.print_plan(&envelope, || plan::text(plan, self.detail))?;
            }
            _ if self.format == Format::Json => {
                let _ = terminal::print_json(&envelope);
            }
            _ => {}
        }
        match (&envelope.app, &envelope.event) {
            (Some(app), event) => self.show(app, event),
            (None, Event::Error { diagnostics }) => diagnostics::report(diagnostics),
            (None, Event::ProjectFinished { results }) => terminal::tell(&project::results(results)),
            (None, _) => {}
        }
        Ok(())
    }

    fn print_plan(&self, envelope: &Envelope, text: impl Fn() -> String) -> Result<(), Diagnostic> {
        match self.format {
            Format::Text => terminal::print_styled(&text()),
            Format::Json => terminal::print_json(envelope),
        }
    }

    /// Tells a person of an app's event. With `-o json` that is only what explains the result, and not the progress.
    fn show(&mut self, app: &AppRef, event: &Event) {
        match event {
            Event::Command { command, .. } => self.command = Some(*command),
            Event::RollingBack { .. } => self.command = None,
            _ => {}
        }
        let command = self.command;
        let format = self.format;
        let view = self.view_of(app);
        if format == Format::Text {
            view.show(event);
        }
        match event {
            Event::Plan { plan } => view.set_plan(plan),
            Event::Gate(release) => view.tell(&format!("{}\n", terminal::printable(state::at_gate(release)))),
            Event::Approved(release) => {
                let place = app
                    .target
                    .as_ref()
                    .map(|target| format!(" at {}", terminal::printable(target)))
                    .unwrap_or_default();
                let next = if release.is_of_agent { " The agent carries it out." } else { "" };
                view.tell(&format!("Approved revision {} of {}{place}.{next}\n", release.revision, app.app.name));
            }
            Event::PlanningAgain { cause: ReplanCause::AnotherRun } => {
                view.tell("Another run has changed the app in the meantime; planning again.\n");
            }
            Event::PlanningAgain { cause: ReplanCause::ClusterChanged } => {
                view.tell("The cluster has changed since the plan was shown; planning again.\n");
            }
            Event::RollingBack { revision } => {
                view.rollback_to = Some(*revision);
                view.tell(&format!("Rolling back to revision {revision}.\n"));
            }
            Event::Error { diagnostics } => {
                view.tell(&diagnostics.iter().map(diagnostics::describe).collect::<String>())
            }
            Event::Command { command, handed_over, rollouts } => {
                for rollout in rollouts {
                    let rollout = terminal::printable(name(rollout, &app.app));
                    view.tell(&format!("{} {rollout}; Argo Rollouts carries that out.\n", past_tense(*command)));
                }
                if *handed_over {
                    view.tell("The process that runs the canary has taken the order, and carries it out.\n");
                }
            }
            Event::Finished(summary) if summary.outcome != Outcome::Succeeded => view.tell(&view.failure(summary)),
            Event::Finished(summary) => {
                if let Some(command) = command {
                    let revision = summary.revision.unwrap_or_default();
                    view.tell(&format!("{} revision {revision} of {}.\n", past_tense(command), app.app.name));
                }
                if !summary.notes.is_empty() && format == Format::Text {
                    let lines =
                        summary.notes.lines().map(|line| terminal::printable(line.replace('\t', "    ")) + "\n");
                    view.tell(&format!("Notes:\n{}", String::from_iter(lines)));
                }
            }
            _ => {}
        }
    }

    fn view_of(&mut self, app: &AppRef) -> &mut ProgressView {
        self.views.entry((app.app.name.clone(), app.target.clone())).or_insert_with(|| {
            let Some(project) = &self.project else {
                let mut view = ProgressView::new(app, Label::default());
                view.rollback_to = self.rollback_to;
                return view;
            };
            let mut view = ProgressView::new(app, Label::of(app));
            let entry = project.plans.iter().find(|entry| entry.app == app.app.name && entry.target == app.target);
            if let Some(plan) = entry.and_then(|entry| entry.plan.as_ref()) {
                view.set_plan(plan);
            }
            view
        })
    }
}

fn past_tense(command: CanaryCommand) -> &'static str {
    if command == CanaryCommand::Abort { "Aborted" } else { "Promoted" }
}
