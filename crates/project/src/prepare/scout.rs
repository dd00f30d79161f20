//! Finds out what a unit's render looks at, without a cluster, and with as few programs as that takes.

use windlass_formats::project::VarsIn;
use windlass_render::{Destination, Footprint, Options, Reads, Scouting};

use super::{Preparer, render_sources, settings};
use crate::Unit;
use crate::checks::Fixed;

pub(crate) struct Scouted {
    pub footprint: Footprint,
    /// What the unit declares, if its files alone decide that.
    pub declared: Option<Fixed>,
}

impl Unit {
    /// Whether the unit takes anything from objects of a cluster, which another app may write.
    pub(crate) fn takes_objects(&self) -> bool {
        !self.mirrors.is_empty() || !self.live_settings("").is_empty()
    }

    /// The ConfigMaps and Secrets of `varsFrom` and `valuesFrom` that are read from the cluster.
    pub(crate) fn live_settings(&self, namespace: &str) -> Vec<windlass_manifest::ObjectId> {
        let mut ids = settings::wanted(self, namespace);
        let rendered = settings::rendered(self, &ids);
        ids.retain(|id| !rendered.contains_key(id));
        ids
    }

    /// Whether a variable could decide which files are read. It can only in the paths of a chart's `kustomize`.
    fn has_variables_in_paths(&self) -> bool {
        let in_values = self.sources.iter().filter(|source| source.vars_in == Some(VarsIn::Values));
        in_values.filter_map(|source| source.kustomize.as_ref()).any(|fields| fields.node.to_json().contains('$'))
    }

    fn without_live_settings(&self) -> Self {
        let mut unit = Self { is_lenient: true, vars_from: Vec::new(), ..self.clone() };
        unit.sources.iter_mut().for_each(|source| source.value.values_from.clear());
        unit
    }
}

impl Preparer<'_> {
    /// Scouts a unit, and blocks meanwhile. The result is `None` if it fails, or if only its cluster could tell.
    pub(crate) fn scout(&self, unit: &Unit) -> Option<Scouted> {
        let app = self.clusters.app_by_kubeconfig(unit).ok()?;
        if unit.deploys_nothing() {
            return Some(Scouted { footprint: Footprint::default(), declared: Some(Fixed::new(&app, &[], true)) });
        }
        let lacks_settings = !unit.live_settings(&app.namespace).is_empty();
        if lacks_settings && unit.has_variables_in_paths() {
            return None;
        }
        let stripped = lacks_settings.then(|| unit.without_live_settings());
        let own = stripped.as_ref().unwrap_or(unit);
        let destination = Destination {
            app: Some(app.name.clone()),
            namespace: Some(app.namespace.clone()),
            ..Destination::default()
        };
        let settings = settings::rendered(own, &settings::wanted(own, &app.namespace));
        let reads = Reads::recording();
        let mut options = Options {
            scouting: Some(if lacks_settings { Scouting::Files } else { Scouting::Objects }),
            reads: reads.clone(),
            decrypt: false,
            cache: self.cache.lock().clone(),
            ..self.options(own, destination, settings).ok()?
        };
        let attempt = |options: &Options| {
            let rendered = render_sources(own, unit.base(&self.project.base), options);
            let rules = unit.health_rules.read_blocking(&self.project.base, self.overrides, &options.cache, &reads);
            (rules.and(rendered), reads.take())
        };
        let (mut rendered, mut footprint) = attempt(&options);
        // An encrypted value may be what the render has failed for, or decide what a program imports.
        if footprint.has_sealed_file && (rendered.is_err() || footprint.has_jsonnet) {
            options.decrypt = true;
            (rendered, footprint) = attempt(&options);
        }
        let objects = rendered.ok()?.objects;
        let is_exact = !(lacks_settings || footprint.has_chart || footprint.has_sealed_file) && unit.mirrors.is_empty();
        let is_idle = objects.is_empty() && unit.included.as_ref().is_some_and(|app| app.may_be_empty);
        Some(Scouted { declared: is_exact.then(|| Fixed::new(&app, &objects, is_idle)), footprint })
    }
}
