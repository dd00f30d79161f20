//! Builds a kustomization, to the same bytes as kustomize 5.8.1.
//!
//! [`layer`] gathers and transforms the objects of one directory and of those below it. What needs the whole
//! result happens once, here: hashes, references to renamed objects, vars, and the order.
//!
//! Invariant: kustomize's quirks are kept. Where one loses something that the user wrote, it gets a warning.

mod config;
mod fields;
mod generate;
mod label_selector;
mod layer;
mod limits;
mod loader;
mod missed;
mod overlay;
mod pattern;
mod plugins;
mod provenance;
mod references;
mod remote;
mod resource;
mod resources;
mod scalar;
mod schema;
mod selector;
mod sort;
mod transform;
mod vars;

use std::path::Path;

use parking_lot::Mutex;
use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Object, Severity, yaml};

use crate::Rendered;
pub use crate::options::KustomizeOptions as Options;
use crate::reader::Reader;
use crate::sources::helm::Helm;
use generate::slips::Slip;
pub use layer::FILE_NAMES;
use layer::{Kustomization, Layer};
use limits::Limits;
pub use loader::clean;
use loader::{Loader, Root};
pub(crate) use overlay::Overlay;
use provenance::BuildMetadata;
use resource::Resource;
use resources::Resources;
use schema::Schemas;

/// The release of kustomize whose output this module gives.
pub const VERSION: &str = "v5.8.1";

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Builds the kustomization in a directory, or at the URL of a git repository.
pub fn build(target: &Path, options: &Options) -> Result<Rendered> {
    let reader = Reader::default();
    let helm = Helm::new(&reader, &crate::Options::default());
    let outcome = Builder { refuses_slips: false, ..Builder::new(options, &reader, &helm) }.build(target, None);
    let mut rendered = reader.guard.conclude(outcome.map_err(Vec::from)).map_err(|mut all| all.swap_remove(0))?;
    rendered.warnings.extend(helm.take_warnings());
    Ok(rendered)
}

#[derive(Clone, Copy)]
pub(crate) struct Builder<'a> {
    options: &'a Options,
    reader: &'a Reader,
    helm: &'a Helm,
    /// Whether a slip in a Secret's generator is an error. For `windlass build` it is a warning, as kustomize takes it.
    refuses_slips: bool,
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a Options, reader: &'a Reader, helm: &'a Helm) -> Self {
        Self { options, reader, helm, refuses_slips: true }
    }

    pub fn build(&self, target: &Path, overlay: Option<&Overlay>) -> Result<Rendered> {
        self.run(target, &[], |loader, root| Kustomization::read(loader, root)?.with(overlay))
    }

    /// Builds a kustomization. `given` are objects that it has before it loads any.
    fn run(
        &self,
        target: &Path,
        given: &[Object],
        kustomization: impl FnOnce(&Loader, &Root) -> Result<Kustomization>,
    ) -> Result<Rendered> {
        let Self { options, reader, helm, refuses_slips } = *self;
        let loader = Loader::new(options, reader.clone());
        let root = loader.top(target)?;
        let kustomization = kustomization(&loader, &root)?;
        let metadata = BuildMetadata::read(&kustomization.fields()?)?;
        let attempt = |in_order| Build {
            loader: &loader,
            options,
            helm,
            metadata,
            schemas: Schemas::new(in_order),
            warnings: Mutex::default(),
            limits: Limits::new(&reader.guard),
            slips: Mutex::default(),
            refuses_slips,
        };
        let first = attempt(false);
        let result = first.run(&root, &kustomization, given);
        let result = if first.schemas.wants_order() { attempt(true).run(&root, &kustomization, given) } else { result };
        loader.discard();
        result
    }
}

/// Writes objects as `kustomize build` prints them, on all cores.
pub fn to_yaml(objects: &[Object]) -> String {
    let write = |chunk: &[Object]| yaml::write_all(chunk.iter().map(|object| &object.0));
    objects.par_chunks(8).map(write).collect::<Vec<_>>().join("---\n")
}

/// Whether kustomize takes objects of this kind to have no namespace. It knows the kinds of Kubernetes 1.21.
pub fn is_cluster_scoped(object: &Object) -> bool {
    schema::builtin_scope(object.api_version(), object.kind()) == Some(schema::Scope::Cluster)
}

/// What all layers of one build share.
struct Build<'a> {
    loader: &'a Loader,
    options: &'a Options,
    helm: &'a Helm,
    metadata: BuildMetadata,
    schemas: Schemas,
    warnings: Mutex<Vec<Diagnostic>>,
    limits: Limits,
    slips: Mutex<Vec<Slip>>,
    refuses_slips: bool,
}

impl Build<'_> {
    fn run(&self, root: &Root, kustomization: &Kustomization, given: &[Object]) -> Result<Rendered> {
        let order = sort::Order::read(&kustomization.fields()?, self.options.keep_order)?;
        let mut layer = Layer::default();
        for Object(node) in given {
            let node = overlay::with_quotes(node).unwrap_or_else(|| node.clone());
            layer.resources.push(Resource::new(node, &self.schemas))?;
        }
        let Layer { mut resources, config, vars, .. } = kustomization.build(self, root, "", layer)?;
        generate::add_hashes(&mut resources)?;
        references::update(&mut resources, &config, &self.loader.reader.guard)?;
        vars::expand(self, &vars, &mut resources, &config)?;
        resources.check_unique()?;
        self.report_slips(&resources)?;
        let missed = missed::warnings(&resources);
        self.warnings.lock().extend(missed);
        resources.edit_all(|resource| resource.finish(self))?;
        let mut resources = resources.into_vec();
        for local in resources.iter().filter(|resource| resource.is_local()) {
            self.loader.reader.sops.require_clear(&local.node)?;
        }
        resources.retain(|resource| !resource.is_local());
        order.sort(&mut resources);
        let objects = resources.into_iter().map(|resource| Object(resource.node)).collect();
        Ok(Rendered { objects, warnings: self.take_warnings(), ..Rendered::default() })
    }

    fn report_slips(&self, resources: &Resources) -> Result<()> {
        let secrets: Vec<_> = resources.iter().filter(|it| it.id.gvk.kind == "Secret" && !it.is_local()).collect();
        let mut slips = std::mem::take(&mut *self.slips.lock());
        slips.sort_by_cached_key(|slip| slip.position.map(|at| (at.file.text(), at.line)));
        slips.dedup();
        for problem in slips.iter().filter_map(|slip| slip.problem_in(&secrets)) {
            if self.refuses_slips {
                return Err(problem);
            }
            self.warn(Diagnostic { severity: Severity::Warning, ..problem });
        }
        Ok(())
    }

    fn warn(&self, warning: Diagnostic) {
        self.warnings.lock().push(warning);
    }

    /// Returns the warnings in an order that does not depend on the threads, and once for a base that is used twice.
    fn take_warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = std::mem::take(&mut *self.warnings.lock());
        warnings.sort_by_cached_key(|it| (it.position.map(|at| (at.file.text(), at.line)), it.message.clone()));
        warnings.dedup();
        warnings
    }
}
