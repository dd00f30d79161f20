//! Puts together what is known of each cluster: a row for each app, and what is wrong beyond single apps.

use std::collections::BTreeMap;

use jiff::Timestamp;
use windlass_engine::fleet::AppState;
use windlass_manifest::Diagnostic;
use windlass_plan::{AgentSource, App, AppReport, Bulletin, Report, Reported};

use super::part::Knowledge;
use super::row::{FleetApp, Place};
use super::standing::{Facts, Standing, Sync};
use crate::Drift;

/// The fleet at one moment.
#[derive(Default, PartialEq)]
pub struct FleetView {
    /// The rows, by app, stage and target.
    pub apps: Vec<FleetApp>,
    /// A warning for each cluster that cannot be read, and for each agent that is in trouble.
    pub warnings: Vec<Diagnostic>,
    /// The namespace that was listed, if it was one.
    pub namespace: Option<String>,
    /// The name of the context of the rows that name none.
    pub default_context: Option<String>,
    /// Some cluster has yet to answer for the first time.
    pub is_loading: bool,
    /// No cluster can be read.
    pub is_blind: bool,
}

/// An app that a project declares.
#[derive(Clone, PartialEq)]
pub(super) struct Declared {
    pub place: Place,
    /// The index of its cluster's part.
    pub part: usize,
    /// What its document says, which holds unless the cluster has more to say.
    pub standing: Option<Standing>,
}

pub(super) struct Assembly<'a> {
    /// The context of each part, and what is known of it.
    pub parts: Vec<(&'a Option<String>, &'a Knowledge)>,
    pub now: Timestamp,
}

impl Assembly<'_> {
    /// The rows of a project's apps. `project` is its name.
    pub fn of_project(&self, project: &str, declared: &[Declared]) -> FleetView {
        let row = |Declared { place, part, standing }: &Declared| {
            let row = self.row(place.clone(), self.parts[*part].1, Some(project));
            match standing.clone() {
                Some(state) if row.state.sync == Sync::NotDeployed => FleetApp::bare(row.place, state),
                Some(state) if row.state.sync > Sync::Suspended && row.deployment().is_some() => {
                    FleetApp { needs_attention: true, state, ..row }
                }
                _ => row,
            }
        };
        self.view(declared.iter().map(row).collect())
    }

    /// The rows of all apps that were found.
    pub fn of_clusters(&self) -> FleetView {
        let mut rows = Vec::new();
        for (context, knowledge) in &self.parts {
            let Some(states) = &knowledge.states else { continue };
            let place = |app: &App| Place { app: app.clone(), target: None, stage: None, context: (*context).clone() };
            rows.extend(states.keys().map(|app| self.row(place(app), knowledge, None)));
            for entry in knowledge.agents.bulletins().flat_map(|bulletin| &bulletin.apps) {
                let AppReport { app, target, namespace: Some(namespace), stage, report, is_at_home: true } = entry
                else {
                    continue;
                };
                let is_listed = knowledge.namespace.as_ref().is_none_or(|listed| listed == namespace);
                if let Ok(app) = App::new(app, namespace)
                    && is_listed
                    && report.state == Reported::Refused
                    && !rows.iter().any(|row: &FleetApp| row.place.app == app)
                {
                    let place = Place { target: target.clone(), stage: Some(*stage), ..place(&app) };
                    rows.push(FleetApp::of(
                        place,
                        None,
                        &Facts { bulletin: Some(report), ..Facts::default() },
                        self.now,
                    ));
                }
            }
        }
        self.view(rows)
    }

    pub fn row(&self, place: Place, knowledge: &Knowledge, project: Option<&str>) -> FleetApp {
        let Some(states) = &knowledge.states else {
            let standing = knowledge.problem.as_ref().map(|why| Standing::because(Sync::Unknown, &why.message));
            return FleetApp::bare(place, standing.unwrap_or(Standing::plainly(Sync::Loading)));
        };
        let known = states.get(&place.app);
        let deployment = known.map(AsRef::as_ref).and_then(|state: &AppState| state.deployment.as_ref().ok()?.as_ref());
        let gate = known.and_then(|state| state.gate.as_ref());
        let bulletins: Vec<&Bulletin> = match deployment {
            Some(deployment) => {
                deployment.agent.as_ref().and_then(|agent| self.bulletins_of(agent)).unwrap_or_default()
            }
            // No record names the agent of a first install.
            None if project.is_none() && gate.is_some_and(|it| it.is_of_agent) => self.bulletins().collect(),
            None => self.bulletins().filter(|bulletin| Some(bulletin.project.as_str()) == project).collect(),
        };
        let target = place.target.as_ref().or(deployment.and_then(|it| it.target.as_ref()));
        let target = target.or(gate.and_then(|it| it.target.as_ref()));
        let is_about_it = |entry: &&AppReport| {
            let is_there = entry.namespace.as_ref().is_none_or(|namespace| *namespace == place.app.namespace);
            entry.app == place.app.name && entry.target.as_ref() == target && is_there
        };
        let edits = deployment.map_or(&[][..], |deployment| &deployment.edits);
        let confirmed = knowledge.drift.get(&place.app).filter(|(confirmed, _)| confirmed == edits);
        let drift = confirmed.map_or_else(|| Drift::of_edits(edits), |(_, drift)| drift.clone());
        let facts = Facts {
            deployment,
            gate,
            bulletin: bulletins.iter().flat_map(|bulletin| &bulletin.apps).find(is_about_it).map(|entry| &entry.report),
            bad_commit: said_by_all(&bulletins, |bulletin| &bulletin.bad_commit),
            drift: &drift,
        };
        let row = FleetApp::of(place.clone(), known, &facts, self.now);
        match &knowledge.problem {
            Some(why) => row.gone_stale(&why.message),
            None => row,
        }
    }

    fn bulletins(&self) -> impl Iterator<Item = &Bulletin> {
        self.parts.iter().flat_map(|(_, knowledge)| knowledge.agents.bulletins())
    }

    /// What the living replicas of an agent say. It is `None` if their Leases cannot be read from here.
    fn bulletins_of(&self, agent: &AgentSource) -> Option<Vec<&Bulletin>> {
        let is_home =
            |it: &&Knowledge| it.problem.is_none() && it.identity.as_ref().is_some_and(|it| it.is_same(&agent.cluster));
        self.parts.iter().map(|(_, knowledge)| *knowledge).filter(is_home).find_map(|it| it.agents.bulletins_of(agent))
    }

    pub fn view(&self, mut apps: Vec<FleetApp>) -> FleetView {
        apps.sort_by(|a, b| {
            let [a, b] = [a, b]
                .map(|row| &row.place)
                .map(|it| (&it.app.name, it.stage, &it.target, &it.context, &it.app.namespace));
            a.cmp(&b)
        });
        let all = || self.parts.iter().map(|(_, knowledge)| *knowledge);
        let as_warning =
            |problem: &Diagnostic| Diagnostic { severity: windlass_manifest::Severity::Warning, ..problem.clone() };
        let problem_of = |knowledge: &Knowledge| {
            let warning = as_warning(knowledge.problem.as_ref()?);
            let context = knowledge.identity.as_ref().map(|it| &it.context).filter(|it| !warning.message.contains(*it));
            Some(context.map_or_else(|| warning.clone(), |it| warning.clone().about(format!("context {it}"))))
        };
        let mut warnings: Vec<_> = all().filter_map(problem_of).collect();
        let agents = apps.iter().filter_map(|row| row.deployment()?.agent.as_ref());
        let agents: BTreeMap<_, _> = agents.map(|it| ((&it.place, &it.reference, &it.namespace), it)).collect();
        warnings.extend(agents.values().filter_map(|agent| self.trouble_of(agent)));
        let default = self.parts.iter().find(|(context, _)| context.is_none()).and_then(|(_, it)| it.identity.as_ref());
        FleetView {
            warnings,
            default_context: default.map(|identity| identity.context.clone()),
            namespace: all().find_map(|knowledge| knowledge.namespace.clone()),
            is_loading: all().any(|knowledge| knowledge.states.is_none() && knowledge.problem.is_none()),
            is_blind: !self.parts.is_empty() && all().all(|knowledge| knowledge.problem.is_some()),
            apps,
        }
    }

    fn trouble_of(&self, agent: &AgentSource) -> Option<Diagnostic> {
        let bulletins = self.bulletins_of(agent)?;
        let subject = format!("the agent that follows {} of {}", agent.reference, agent.place);
        if bulletins.is_empty() {
            let warning = Diagnostic::warning(format!("{subject} is not running, so its apps may be behind git"));
            return Some(warning.note(format!("it has no living Lease in the namespace {}", agent.namespace)));
        }
        let Report { since, explanation, .. } = said_by_all(&bulletins, |bulletin| &bulletin.fetch_failure)?;
        let warning = Diagnostic::warning(format!("{subject} has not been able to fetch since {since:.0}"));
        Some(warning.note(&explanation.message))
    }
}

/// What every replica reports. Agents of one source may be narrowed to different apps, and the trouble of one is then
/// not that of the others' apps.
fn said_by_all<'a>(bulletins: &[&'a Bulletin], report: fn(&Bulletin) -> &Option<Report>) -> Option<&'a Report> {
    let reports: Option<Vec<_>> = bulletins.iter().map(|bulletin| report(bulletin).as_ref()).collect();
    reports?.first().copied()
}
