//! A proposal as it is shown and saved. Its JSON is a public format.

use serde::{Deserialize, Serialize};
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, NameMask, Options, PlanDocument, parse_saved};
use windlass_project::{Project, Unit};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Document {
    /// The plan of a PATH, or of a command that names one app.
    App(Box<PlanDocument>),
    Project(Box<ProjectDocument>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectDocument {
    pub(crate) format_version: u32,
    pub project: String,
    /// The plan covers only a part of the project.
    pub narrowed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    pub options: Options,
    pub only: Vec<String>,
    /// One entry for each unit, in the order in which they run.
    pub plans: Vec<ProjectEntry>,
    /// The included apps that nothing deploys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<HeldEntry>,
    #[serde(skip_deserializing)]
    pub warnings: Vec<Diagnostic>,
}

/// The commit that a plan is limited to the changes since.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Since {
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: String,
    /// How many units have not been planned for that.
    pub left_out: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldEntry {
    pub app: String,
    pub target: Option<String>,
    pub reason: String,
}

/// The part of a project's plan that is about one unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectEntry {
    pub app: String,
    pub target: Option<String>,
    pub stage: i64,
    pub plan: Option<PlanDocument>,
    /// What the release waits for before it begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateDocument>,
    /// There is no plan, and the apps that do not wait for this one go on without it.
    pub unreachable: bool,
    /// That is not for want of its cluster, but of something else that an included document needs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// Why there is no plan.
    #[serde(skip_deserializing)]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GateDocument {
    pub soak_seconds: u64,
    pub needs_approval: bool,
}

impl Document {
    /// Reads a plan that was saved for `project`, and narrows the project to the units that the plan covers.
    pub fn parse_for(project: &mut Project, json: &str) -> Result<Self, Diagnostic> {
        let saved = parse_saved::<ProjectDocument>(json, "a project");
        let is_empty = |saved: &ProjectDocument| saved.since.is_some() && saved.plans.is_empty();
        if project.is_standalone && !saved.as_ref().is_ok_and(is_empty) {
            return Ok(Self::App(Box::new(PlanDocument::parse(json)?)));
        }
        let saved = saved?;
        if saved.narrowed {
            project.retain(|unit| saved.entry_for(unit).is_some());
            if project.units.is_empty() && !is_empty(&saved) {
                let problem = Diagnostic::error("the saved plan covers none of these apps and targets");
                return Err(problem.hint("leave out --app and --target, or plan again"));
            }
        }
        Ok(Self::Project(Box::new(saved)))
    }

    /// The plans of all units that have one.
    pub fn plans(&self) -> Vec<&PlanDocument> {
        match self {
            Self::App(plan) => vec![plan],
            Self::Project(project) => project.plans.iter().filter_map(|entry| entry.plan.as_ref()).collect(),
        }
    }

    /// What `--health-rules` named when the plan was made.
    pub fn health_rule_paths(&self) -> &[String] {
        self.plans().first().map_or(&[], |plan| &plan.health_rules.paths)
    }

    /// Whether every unit has a plan.
    pub fn is_whole(&self) -> bool {
        match self {
            Self::App(_) => true,
            Self::Project(project) => project.plans.iter().all(|entry| entry.plan.is_some()),
        }
    }

    /// The plan that this document has for `unit`.
    pub(crate) fn plan_for(&self, unit: &Unit) -> Option<&PlanDocument> {
        match self {
            Self::App(plan) => Some(plan),
            Self::Project(project) => project.entry_for(unit)?.plan.as_ref(),
        }
    }

    /// A warning if the plan, once saved, would not notice a change to a Secret.
    pub fn unpinned_secrets(&self) -> Option<Diagnostic> {
        if self.plans().iter().all(|plan| plan.secrets_pinned) {
            return None;
        }
        let text = "the saved plan does not pin the values of Secrets, so a change to those goes unnoticed";
        Some(Diagnostic::warning(text).note("the app's key could not be read when it was made, or did not exist yet"))
    }

    pub fn add_warning(&mut self, warning: Diagnostic) {
        match self {
            Self::App(plan) => plan.warnings.push(warning),
            Self::Project(project) => project.warnings.push(warning),
        }
    }
}

impl ProjectDocument {
    fn entry_for(&self, unit: &Unit) -> Option<&ProjectEntry> {
        self.plans.iter().find(|entry| entry.app == unit.app && entry.target == unit.target)
    }

    /// Every warning and error, each saying whose it is. A cluster that is away is named once, however many apps it has.
    pub fn problems(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        let mut outages = Vec::new();
        for entry in &self.plans {
            if entry.unreachable && !entry.unknown {
                if outages.contains(&&entry.diagnostics) {
                    continue;
                }
                outages.push(&entry.diagnostics);
            }
            for problem in entry.plan.iter().flat_map(|plan| &plan.warnings).chain(&entry.diagnostics) {
                problems.push(problem.clone().about(entry.name()));
            }
        }
        problems.extend(self.warnings.iter().cloned());
        problems
    }

    pub(crate) fn masked(mut self, mask: &NameMask) -> Self {
        for ProjectEntry { plan, diagnostics, app: _, target: _, stage: _, gate: _, unreachable: _, unknown: _ } in
            &mut self.plans
        {
            *plan = plan.as_ref().map(|plan| plan.masked(mask));
            *diagnostics = diagnostics.iter().map(|it| mask.diagnostic(it)).collect();
        }
        self.warnings = self.warnings.iter().map(|it| mask.diagnostic(it)).collect();
        self
    }
}

impl ProjectEntry {
    /// The unit's name, as `shop` or `shop/eu`.
    pub fn name(&self) -> String {
        match &self.target {
            Some(target) => format!("{}/{target}", self.app),
            None => self.app.clone(),
        }
    }

    pub fn has_changes(&self) -> bool {
        let is_change = |action: &Action| !matches!(action, Action::Unchanged | Action::Unknown);
        self.plan
            .as_ref()
            .is_some_and(|plan| plan.summary.keys().any(is_change) || !plan.health_rules.changes.is_empty())
    }
}
