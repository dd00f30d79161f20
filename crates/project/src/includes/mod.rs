//! Reads a project's includes, and adds their apps as units.

mod live;
mod places;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use live::LiveInputs;
use windlass_formats::Written;
use windlass_formats::project::{Cluster, Include};
use windlass_import::{Access, Reading, Request, WorkingTree};
use windlass_manifest::Diagnostic;
use windlass_render::{Cache, Stop};

use crate::model::order;
use crate::prepare::Awaited;
use crate::{Clusters, Project, Unit};

/// How a project's includes are to be read.
pub struct Inclusion {
    pub clusters: Clusters,
    pub access: Access,
    /// The variables of the command line.
    pub vars: BTreeMap<String, String>,
    /// The targets that the run is for. If there are any, an include of Flux for another cluster is not read.
    pub targets: Vec<String>,
    /// The checkout of an agent, outside which nothing may be read. Otherwise git is asked about the project's directory.
    pub checkout: Option<WorkingTree>,
    /// The files of an earlier commit, which are read in place of the working tree and as freely.
    pub stand_in: Option<WorkingTree>,
    pub cache: Cache,
}

impl Inclusion {
    pub fn new(clusters: &Clusters, access: Access) -> Self {
        let (vars, targets, cache) = Default::default();
        Self { clusters: clusters.clone(), access, vars, targets, checkout: None, stand_in: None, cache }
    }

    /// Flux deploys only to its own cluster, so such an include has nothing for any other target.
    fn is_for(&self, include: &Include) -> bool {
        let Some(cluster) = include.cluster.as_ref().filter(|_| include.flux.is_some()) else { return true };
        self.targets.is_empty() || self.targets.iter().any(|target| places::is_target_on(target, cluster))
    }
}

impl Project {
    pub fn has_includes(&self) -> bool {
        !self.includes.entries.is_empty()
    }

    /// Reads the includes. Call it once, between [`Project::read`] and any narrowing.
    ///
    /// It returns what has been read from clusters. A document that fails is no error, but a unit with problems.
    pub async fn include(&mut self, inclusion: Inclusion) -> Result<LiveInputs, Vec<Diagnostic>> {
        self.cache = inclusion.cache.clone();
        let live = LiveInputs::new(&inclusion.clusters);
        if !self.has_includes() {
            return Ok(live);
        }
        let (wanted, others): (Vec<_>, Vec<_>) =
            self.includes.entries.iter().cloned().partition(|it| inclusion.is_for(it));
        self.includes.partial_on.extend(others.iter().map(cluster_of));

        let awaited = Awaited::default();
        let clusters = inclusion.clusters.clone();
        let job = Job {
            base: self.base.clone(),
            clusters: self.includes.clusters.clone(),
            working_tree: self.includes.working_tree.clone(),
            live: live.clone(),
            stop: awaited.stop(),
            inclusion,
        };
        let reading = tokio::task::spawn_blocking(move || job.read(wanted));
        let readings =
            reading.await.map_err(|why| Diagnostic::error(format!("reading has ended abnormally: {why}")))??;

        let mut units = std::mem::take(&mut self.units);
        for (include, reading) in readings {
            self.add_reading(&include, reading, &mut units);
        }
        self.add_dependencies(&mut units)?;
        places::tell_apart(&mut units, &clusters);
        self.set_units(order::sorted(units));
        // A document that has not been read may have the targets of a stage.
        let problems = if self.includes.partial_on.is_empty() { self.problems_of_stages() } else { Vec::new() };
        if problems.is_empty() { Ok(live) } else { Err(problems) }
    }

    fn add_reading(&mut self, include: &Include, reading: Reading, units: &mut Vec<Unit>) {
        if reading.is_partial {
            self.includes.partial_on.insert(include.flux.as_ref().and(include.cluster.as_deref().cloned()));
        }
        let controller = include.cluster.as_deref();
        self.includes.skipped.extend(reading.skipped.iter().map(|it| (controller.cloned(), it.to_string())));
        self.alerts.extend(reading.alerts);
        for warning in reading.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        // The project's own rules win, so that they can mend those of the documents.
        let scripts = reading.apps.iter().find_map(|app| app.health_scripts.clone());
        let shared_rules = self.health_rules.over_scripts(scripts);
        let first = units.len();
        for app in reading.apps {
            let cluster =
                self.includes.clusters.iter().find(|cluster| Some(&cluster.name.value) == app.cluster.as_ref());
            let after = app.after.iter().map(|index| first + index).collect();
            let rules = shared_rules.over(&app.health);
            units.push(Unit { after, ..Unit::of_included(app, cluster.map_or(1, |cluster| cluster.stage()), rules) });
        }
    }

    /// Lets the project's own apps wait for the included ones that their `dependsOn` names.
    fn add_dependencies(&self, units: &mut [Unit]) -> Result<(), Vec<Diagnostic>> {
        for index in 0..units.len() {
            for name in std::mem::take(&mut units[index].included_dependencies) {
                let named = (0..units.len()).filter(|at| units[*at].included.is_some() && units[*at].is_named(&name));
                let awaited = order::awaited_targets(&units[index], named.collect(), units);
                if awaited.is_empty() {
                    let problem =
                        name.error(format!("dependsOn names {}, which is no app of this project", name.as_str()));
                    let problem = problem.suggest(&name, units.iter().map(|unit| unit.app.as_str()));
                    if self.includes.partial_on.is_empty() {
                        return Err(problem.into());
                    }
                    units[index].problems.push(problem.note("it may come from a document that has not been read"));
                }
                units[index].after.extend(awaited);
            }
        }
        Ok(())
    }
}

fn cluster_of(include: &Written<Include>) -> Option<String> {
    include.cluster.as_deref().cloned()
}

/// All that the thread which reads needs.
struct Job {
    base: PathBuf,
    clusters: Vec<Written<Cluster>>,
    working_tree: Vec<windlass_formats::project::Git>,
    inclusion: Inclusion,
    live: LiveInputs,
    stop: Stop,
}

impl Job {
    fn read(self, includes: Vec<Written<Include>>) -> Result<Vec<(Written<Include>, Reading)>, Diagnostic> {
        let Inclusion { access, vars, checkout, stand_in, cache, .. } = self.inclusion;
        let confine_to = checkout.as_ref().map(|tree| tree.root.clone());
        let mut tree = checkout.or(stand_in).unwrap_or_else(|| WorkingTree::around(&self.base));
        tree.stands_for.extend(self.working_tree);
        let request = Request {
            base: &self.base,
            tree: &tree,
            clusters: &self.clusters,
            vars: &vars,
            access,
            live: &self.live,
            confine_to: confine_to.as_deref(),
            cache,
            stop: self.stop,
        };
        let readings = windlass_import::read_all(&includes, &request)?;
        Ok(includes.into_iter().zip(readings).collect())
    }
}
