//! `plan` and `apply` for a project: every app at every target, under one confirmation.

mod stages;

use windlass_manifest::{Diagnostic, Severity};
use windlass_project::{Choices, Clusters, Fate, Overrides, Project, Ready};

use super::execution::{ask, still_holds};
use super::{Outcome, apply};
use crate::job::{PlanArgs, about_the_agent};
use crate::output::fleet::{Entry, FleetDocument};
use crate::output::{self, Format, terminal};
use crate::signals::Signals;

/// A project, and the plan of each of its units.
pub struct Fleet {
    project: Project,
    clusters: Clusters,
    overrides: Overrides,
    fates: Vec<Fate>,
    pub document: FleetDocument,
}

impl Fleet {
    /// `saved` narrows the run to what it covers.
    pub async fn plan(
        args: &PlanArgs,
        choices: Choices,
        saved: Option<&FleetDocument>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let (mut project, overrides) = args.subject.project().await?;
        if let Some(saved) = saved.filter(|saved| saved.narrowed) {
            project.retain(|unit| saved.entry_for(unit).is_some());
            if project.units.is_empty() {
                let problem = Diagnostic::error("the saved plan covers none of these apps and targets");
                return Err(problem.hint("leave out --app and --target, or plan again").into());
            }
        }
        let clusters = args.cluster.clusters();
        let mut fates =
            windlass_project::plan_all(&mut project, (&clusters, &overrides), &choices, terminal::conceal).await?;
        for (unit, fate) in project.units.iter().zip(&mut fates) {
            if let Fate::Ready(ready) = fate {
                let overruled =
                    args.cluster.overruled_by(unit).map(|it| Diagnostic { severity: Severity::Warning, ..it });
                ready.document.warnings.extend(overruled.into_iter().chain(about_the_agent(
                    &ready.planned,
                    &ready.prepared.cluster,
                    false,
                )));
            }
        }
        let entries = project.units.iter().zip(&fates).filter_map(|(unit, fate)| Entry::of(unit, fate)).collect();
        let document =
            FleetDocument::new(&project, choices, entries, windlass_project::orphans(&project, &clusters).await);
        let fleet = Self { project, clusters, overrides, fates, document };
        fleet.ready().for_each(|ready| terminal::conceal(ready.planned.plan.secrets_in_names.clone()));
        Ok(fleet)
    }

    pub fn ready(&self) -> impl Iterator<Item = &Ready> {
        self.fates.iter().filter_map(|fate| if let Fate::Ready(ready) = fate { Some(&**ready) } else { None })
    }

    /// The same, each with its place in the document.
    pub fn labelled(&self) -> impl Iterator<Item = (&Entry, &Ready)> {
        self.document.plans.iter().filter(|entry| entry.plan.is_some()).zip(self.ready())
    }

    pub fn has_changes(&self) -> bool {
        self.ready().any(|ready| ready.planned.plan.has_changes())
    }

    /// Whether every unit has a plan.
    pub fn is_whole(&self) -> bool {
        self.document.plans.iter().all(|entry| entry.plan.is_some())
    }

    fn objections_to(&self, saved: &FleetDocument) -> Vec<Diagnostic> {
        let mut objections = Vec::new();
        for (unit, fate) in self.project.units.iter().zip(&self.fates) {
            let Fate::Ready(ready) = fate else { continue };
            let found = match saved.entry_for(unit).and_then(|entry| entry.plan.as_ref()) {
                Some(plan) => still_holds(plan, &ready.document).err().unwrap_or_default(),
                None => Diagnostic::error("the saved plan does not cover it").hint("plan again").into(),
            };
            objections.extend(found.into_iter().map(|it| output::attributed(unit, it)));
        }
        objections
    }
}

pub async fn apply(args: &apply::Args) -> Outcome {
    let saved = args.saved.as_deref().map(|file| apply::load(file, FleetDocument::parse)).transpose()?;
    let mut choices = args.plan.choices(false);
    if let Some(saved) = &saved {
        choices = apply::choices_of(saved.options, &saved.only, choices)?;
        output::report(saved.unpinned_secrets().as_slice());
    }
    let signals = Signals::catch()?;
    let fleet = signals.or_stop(Fleet::plan(&args.plan, choices, saved.as_ref())).await?;
    fleet.document.report();
    match args.run.output.format {
        Format::Text => terminal::print_styled(&fleet.document.text())?,
        Format::Json => terminal::print_json(&serde_json::json!({"event": "projectPlan", "plan": fleet.document}))?,
    }
    if fleet.fates.iter().any(|fate| matches!(fate, Fate::Refused(_))) {
        let hint = "mend what is reported above, or leave it out with --app and --target";
        return Err(Diagnostic::error("a part of the project is refused, so nothing was changed").hint(hint).into());
    }
    match saved.as_ref().map(|saved| fleet.objections_to(saved)) {
        Some(objections) if !objections.is_empty() => return Err(objections),
        None if !args.run.yes && fleet.ready().any(|it| it.planned.plan.needs_approval()) => {
            signals.or_stop(async { Ok(ask().await?) }).await?
        }
        _ => {}
    }
    stages::run(fleet, args, &signals).await
}
