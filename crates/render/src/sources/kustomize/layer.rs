//! One kustomization: its resources and bases, then its generators, components and transformers.

use std::sync::Arc;

use rayon::prelude::*;
use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Node, Text};

use super::config::{self, Config};
use super::fields::{Fields, Rules, Word};
use super::limits::Repeats;
use super::loader::{Entry, Loader, Root, located};
use super::provenance::Origin;
use super::resource::Resource;
use super::resources::Resources;
use super::vars::{self, Var};
use super::{Build, Overlay, Result, generate, plugins, sort, transform};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const FIELDS: &str = "apiVersion kind metadata resources bases components crds configurations openapi \
    configMapGenerator secretGenerator generatorOptions helmCharts helmGlobals helmChartInflationGenerator \
    generators transformers validators namespace namePrefix nameSuffix labels commonLabels commonAnnotations \
    patches patchesStrategicMerge patchesJson6902 images imageTags replicas replacements vars sortOptions \
    buildMetadata";

/// What a kustomization hands to the one that includes it.
#[derive(Default)]
pub struct Layer {
    pub resources: Resources,
    pub config: Arc<Config>,
    pub vars: Vec<Var>,
    /// The components that have been applied to these objects.
    pub applied: Repeats,
}

impl Layer {
    fn absorb(&mut self, other: Self) -> Result<()> {
        for resource in other.resources.into_vec() {
            self.resources.push(resource)?;
        }
        self.config.absorb(&other.config)?;
        for var in other.vars {
            vars::add(&mut self.vars, var)?;
        }
        Ok(())
    }
}

pub struct Kustomization {
    document: Node,
    file_name: &'static str,
    is_component: bool,
}

/// A kustomization at work.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub build: &'a Build<'a>,
    pub root: &'a Root<'a>,
    pub fields: Fields<'a>,
    /// The namespace of the nearest kustomization that sets one, which is the default for charts.
    pub namespace: &'a str,
    file_name: &'static str,
}

impl Kustomization {
    pub fn read(loader: &Loader, root: &Root) -> Result<Self> {
        let present: Vec<_> = FILE_NAMES.into_iter().filter(|name| root.real.join(name).is_file()).collect();
        let directory = root.shown.display();
        let file_name = match present[..] {
            [only] => only,
            [] => {
                return Err(Diagnostic::error(format!("{directory} has no kustomization.yaml"))
                    .hint("add one, or list the files of the directory one by one"));
            }
            _ => {
                return Err(
                    Diagnostic::error(format!("{directory} has both {}", present.join(" and "))).hint("keep one")
                );
            }
        };
        let document = loader.settings(root, &Word { text: file_name.into(), position: None })?;
        let kustomization = Self::new(document, file_name)?;
        let says_something = |(key, value): (&Text, &Node)| {
            !value.is_null() && value.as_str() != Some("") && !["kind", "apiVersion"].contains(&key.as_str())
        };
        if !kustomization.document.entries_at(&[]).any(says_something) {
            return Err(Diagnostic::error(format!("{} is empty", root.shown.join(file_name).display()))
                .hint("for a kustomization without objects, write `resources: []`"));
        }
        Ok(kustomization)
    }

    pub fn made_up(document: Node) -> Result<Self> {
        Self::new(document, FILE_NAMES[0])
    }

    pub fn with(self, overlay: Option<&Overlay>) -> Result<Self> {
        match overlay {
            Some(overlay) => Self::new(overlay.merge_into(&self.document), self.file_name),
            None => Ok(self),
        }
    }

    fn new(document: Node, file_name: &'static str) -> Result<Self> {
        let fields = Fields::new(&document, Rules::Kustomization, FIELDS)?;
        let is_component = check_kind(&fields)?;
        fields.child("metadata", "name namespace labels annotations")?;
        sort::options(&fields)?;
        Ok(Self { document, file_name, is_component })
    }

    pub fn fields(&self) -> Result<Fields<'_>> {
        Fields::new(&self.document, Rules::Kustomization, FIELDS)
    }

    /// `layer` holds what is there already, such as all that a component's parent has gathered.
    pub fn build(&self, build: &Build, root: &Root, outer_namespace: &str, mut layer: Layer) -> Result<Layer> {
        let fields = self.fields()?;
        let own_namespace = fields.text("namespace")?;
        let namespace = if own_namespace.is_empty() { outer_namespace } else { &own_namespace };
        let context = Context { build, root, fields, namespace, file_name: self.file_name };
        build.schemas.choose(&fields, root.parent.is_none(), |path| build.loader.settings(root, path))?;
        context.gather(&[fields.words("resources")?, fields.words("bases")?].concat(), &mut layer)?;
        context.configure(&mut layer.config)?;
        generate::run(&context, &mut layer.resources)?;
        plugins::generate(&context, &mut layer.resources)?;
        let work_before_components = layer.resources.take_work();
        for name in fields.words("components")? {
            layer = context.component(&name, layer)?;
        }
        build.limits.edit_all(&fields, &layer.resources)?;
        transform::run(&context, &layer.config, &mut layer.resources)?;
        plugins::transform(&context, &mut layer.resources)?;
        vars::declare(&fields, &mut layer)?;
        build.limits.work(root, &fields, work_before_components + layer.resources.take_work())?;
        Ok(layer)
    }
}

/// Whether it is a Component.
fn check_kind(fields: &Fields) -> Result<bool> {
    let kind = fields.word("kind")?;
    let api_version = fields.word("apiVersion")?;
    let (kind, expected) = match &*kind {
        "" | "Kustomization" => ("Kustomization", "kustomize.config.k8s.io/v1beta1"),
        "Component" => ("Component", "kustomize.config.k8s.io/v1alpha1"),
        _ => return Err(kind.error("the kind must be Kustomization or Component")),
    };
    if !api_version.is_empty() && &*api_version != expected {
        return Err(api_version.error(format!("the apiVersion of a {kind} must be {expected}")));
    }
    Ok(kind == "Component")
}

impl Context<'_> {
    /// A field of this kustomization, as the plugin that it stands for.
    pub fn origin(&self, plugin: &str) -> Origin {
        Origin { plugin: Some([plugin.into(), Text::new(), Text::new()]), ..self.root.origin.join(self.file_name) }
    }

    /// Loads files and builds bases, on all cores, and adds them to `layer` in their order.
    pub fn gather(&self, names: &[Word], layer: &mut Layer) -> Result<()> {
        let load = |name| self.load(name).map_err(|problem| through(problem, name));
        let parts: Vec<Result<Layer>> = if self.build.schemas.in_order || names.len() < 2 {
            names.iter().map(load).collect()
        } else {
            names.par_iter().map(load).collect()
        };
        names.iter().zip(parts).try_for_each(|(name, part)| layer.absorb(part?).map_err(|it| through(it, name)))
    }

    fn load(&self, name: &Word) -> Result<Layer> {
        let Build { loader, schemas, metadata, limits, .. } = self.build;
        match loader.entry(self.root, name)? {
            Entry::File(file) => {
                let origin = metadata.origin(|| self.root.origin.join(name));
                let mut layer = Layer::default();
                for mut resource in Resource::from_documents(&loader.documents(&file, Dialect::Kustomize)?, schemas)? {
                    resource.history.origin.clone_from(&origin);
                    limits.admit(&mut resource)?;
                    layer.resources.push(resource)?;
                }
                Ok(layer)
            }
            Entry::Directory(root) => match Kustomization::read(loader, &root)? {
                base if base.is_component => {
                    Err(name.error(format!("`{}` is a Component", name.text)).hint("list it under `components`"))
                }
                base => {
                    limits.include(loader, &root, name)?;
                    base.build(self.build, &root, self.namespace, Layer::default())
                }
            },
        }
    }

    fn component(&self, name: &Word, mut layer: Layer) -> Result<Layer> {
        let apply = || {
            if let Entry::Directory(root) = self.build.loader.entry(self.root, name)?
                && let component @ Kustomization { is_component: true, .. } =
                    Kustomization::read(self.build.loader, &root)?
            {
                self.build.limits.apply(self.build.loader, &root, name, &mut layer.applied)?;
                return component.build(self.build, &root, self.namespace, layer);
            }
            Err(name
                .error("this is not a directory whose kustomization has `kind: Component`")
                .hint("list it under `resources`"))
        };
        apply().map_err(|problem| through(problem, name))
    }

    fn configure(&self, config: &mut Arc<Config>) -> Result<()> {
        let merged = |mut all: Arc<Config>, field, read: fn(&Node) -> Result<Config>| {
            let mut listed = Arc::<Config>::default();
            for name in self.fields.words(field)? {
                let one = Arc::new(read(&self.build.loader.settings(self.root, &name)?)?);
                listed.absorb(&one).map_err(|problem| located(problem, &name))?;
            }
            all.absorb(&listed).map(|()| all)
        };
        let own = merged(Config::builtin().clone(), "configurations", Config::read);
        let outcome = own
            .and_then(|own| config.absorb(&own))
            .and_then(|()| config.absorb(&merged(Arc::default(), "crds", config::from_crds)?));
        outcome.map_err(|problem| Diagnostic { position: problem.position.or(self.fields.node.position), ..problem })
    }
}

/// Adds the entry that led to a problem, which makes a chain from the file at fault up to the top.
fn through(problem: Diagnostic, name: &Word) -> Diagnostic {
    match name.position {
        Some(position) if problem.position.is_some_and(|own| own != position) => {
            problem.note(format!("included from {position}"))
        }
        _ => located(problem, name),
    }
}
