//! One project, its connections, and what has been learnt of its units.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use windlass_fetch::git;
use windlass_formats::choices;
use windlass_manifest::Diagnostic;
use windlass_plan::{CommitNote, NameMask};
use windlass_project::checks::{self, Declarations};
use windlass_project::{Clusters, Location, Overrides, Preparer, Project, Unit};
use windlass_render::{Cache, Rendered};

use crate::Problems;
use crate::gates::Soaks;
use crate::stages::Scheduler;
use crate::subject::SubjectMask;

/// Deploys one project. It is a cheap handle, whose clones share all that it learns.
///
/// The command line makes one for a command, and the agent one for each commit.
#[derive(Clone)]
pub struct Deployer {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub project: Project,
    pub clusters: Clusters,
    pub overrides: Overrides,
    pub mask: NameMask,
    pub subject: SubjectMask,
    pub declarations: Declarations,
    cache: Mutex<Cache>,
    scheduler: Mutex<Arc<Scheduler>>,
    /// When a run last changed each unit's objects.
    changed_at: Mutex<HashMap<usize, Instant>>,
    /// When the deployer was made. An agent's units have been due since then.
    pub made_at: Instant,
    /// The units that an agent has rendered.
    pub rendered: Mutex<HashSet<usize>>,
    commit: OnceCell<(Option<String>, Option<CommitNote>)>,
    pub soaks: Soaks,
}

impl Deployer {
    pub fn new(project: Project, clusters: &Clusters, overrides: Overrides) -> Self {
        let mask = NameMask::default();
        let agents_note = overrides.agent.as_ref().map(|agent| agent.commit_note.clone().unwrap_or_default());
        let shared = Shared {
            subject: SubjectMask::new(agents_note.map(|note| note.subject)),
            clusters: clusters.masking(&mask),
            declarations: Declarations::new(&project),
            scheduler: Mutex::new(Arc::new(Scheduler::new(&project.units))),
            cache: Mutex::new(project.cache.clone()),
            changed_at: Mutex::default(),
            made_at: Instant::now(),
            rendered: Mutex::default(),
            commit: OnceCell::new(),
            soaks: Soaks::default(),
            project,
            overrides,
            mask,
        };
        Self { shared: Arc::new(shared) }
    }

    pub fn project(&self) -> &Project {
        &self.shared.project
    }

    /// The order of the units, with the waits that planning has found so far.
    pub fn scheduler(&self) -> Arc<Scheduler> {
        self.shared.scheduler.lock().clone()
    }

    /// Makes later renders fetch charts and decrypt anew. A branch or a tag still stands for the same commit.
    pub fn clear_cache(&self) {
        *self.shared.cache.lock() = self.project().cache.renewed();
    }

    /// Masks a diagnostic that the caller has made from an object's identity.
    pub fn masked(&self, diagnostic: &Diagnostic) -> Diagnostic {
        self.shared.mask.diagnostic(diagnostic)
    }

    /// The masked subject of the agent's commit. There is none for a unit that has not been planned at that commit.
    pub fn subject_for(&self, index: usize) -> Option<String> {
        self.shared.subject.for_unit(index)
    }

    /// A warning for each app that the project has deployed and no longer lists.
    pub async fn orphans(&self) -> Vec<Diagnostic> {
        checks::orphans(self.project(), &self.shared.clusters).await
    }

    /// Renders each unit for printing, which needs no cluster. Unless `reveal`, no secret value is used.
    pub async fn preview(&self, reveal: bool) -> Vec<Result<Rendered, Problems>> {
        windlass_project::preview(self.preparer(), reveal).await
    }

    /// Connects to the cluster of the unit at `index`, and names its app there.
    pub async fn locate(&self, index: usize) -> Result<Location, Diagnostic> {
        self.shared.clusters.locate(self.unit(index)).await
    }

    pub(crate) fn unit(&self, index: usize) -> &Unit {
        &self.shared.project.units[index]
    }

    pub(crate) fn preparer(&self) -> Preparer<'_> {
        let Shared { project, clusters, overrides, cache, .. } = &*self.shared;
        Preparer { project, clusters, overrides, cache, no_hooks: false, rerender: false }
    }

    pub(crate) fn masked_all(&self, problems: &[Diagnostic]) -> Problems {
        problems.iter().map(|problem| self.masked(problem)).collect()
    }

    /// Makes the unit at `waiter` wait for `others`. Returns whether any of those waits is new.
    pub(crate) fn add_implied_waits(&self, waiter: usize, others: Vec<usize>) -> bool {
        let mut scheduler = self.shared.scheduler.lock();
        let mut is_new = false;
        for other in others {
            if scheduler.may_add_wait(waiter, other) {
                Arc::make_mut(&mut scheduler).add_wait(waiter, other);
                is_new = true;
            }
        }
        is_new
    }

    pub(crate) fn note_change(&self, index: usize) {
        self.shared.changed_at.lock().insert(index, Instant::now());
    }

    /// When a run last changed a unit that the one at `index` waits for.
    pub(crate) fn ancestors_changed_at(&self, index: usize) -> Option<Instant> {
        let ancestors = self.scheduler().ancestors(index);
        let changed_at = self.shared.changed_at.lock();
        ancestors.iter().filter_map(|ancestor| changed_at.get(ancestor)).max().copied()
    }

    /// The commit that new revisions come from, with its subject masked.
    pub(crate) async fn commit(&self) -> (Option<String>, Option<CommitNote>) {
        let (commit, note) = self.unmasked_commit().await;
        (commit, note.map(|note| CommitNote { subject: self.shared.subject.masked(&note.subject), ..note }))
    }

    /// Git is asked only once a revision begins.
    async fn unmasked_commit(&self) -> (Option<String>, Option<CommitNote>) {
        if let Some(agent) = &self.shared.overrides.agent {
            return (Some(agent.commit.clone()), agent.commit_note.clone());
        }
        let ask_git = || async {
            let base = &self.project().base;
            let (commit, description) = tokio::join!(git::commit_of(base), git::description_of(base));
            (commit, description.map(|it| CommitNote { author: it.author, subject: it.subject }))
        };
        self.shared.commit.get_or_init(ask_git).await.clone()
    }

    /// Locates a unit for a command that names its app. Such a command refuses a flag that the project overrules.
    pub(crate) async fn locate_named(&self, index: usize) -> Result<Location, Diagnostic> {
        match checks::overruled_flag(&self.shared.clusters, self.unit(index)) {
            Some(problem) => Err(problem),
            None => self.locate(index).await,
        }
    }

    /// Locates the project's one unit, for a command that is too grave to reach several because a flag was forgotten.
    pub(crate) async fn locate_only(&self) -> Result<Location, Diagnostic> {
        match self.project().units.len() {
            1 => self.locate_named(0).await,
            count => Err(self.ambiguous(0..count)),
        }
    }

    /// The error of a command that needs one target, and could mean any of the units at `indexes`.
    pub(crate) fn ambiguous(&self, indexes: impl Iterator<Item = usize>) -> Diagnostic {
        let units: Vec<_> = indexes.map(|index| self.unit(index)).collect();
        let Some(first) = units.first() else { return Diagnostic::error("the project has no apps") };
        if units.iter().any(|unit| unit.app != first.app) {
            let name = |unit: &&Unit| match &unit.included {
                Some(app) => format!("{}/{}", app.from.kind.to_lowercase(), app.from.name),
                None => unit.app.clone(),
            };
            let names: BTreeSet<String> = units.iter().map(name).collect();
            let problem = Diagnostic::error("several apps have this name");
            return problem.hint(format!("say which: {}", choices(names.iter().map(String::as_str))));
        }
        let targets = choices(units.iter().filter_map(|unit| unit.target.as_deref()));
        Diagnostic::error(format!("the app {} has several targets", first.app))
            .hint(format!("choose one with --target: {targets}"))
    }
}
