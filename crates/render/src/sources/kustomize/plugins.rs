//! `generators`, `transformers` and `validators`: the built-in plugins, each configured by an object.

use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Map, Node, Value};

use super::config::FieldSpec;
use super::fields::{Fields, Rules, Word};
use super::generate::data::{self, Kind};
use super::generate::{self, Generated, helm};
use super::layer::{Context, Layer};
use super::provenance::Origin;
use super::resource::Resource;
use super::resources::{EDIT_STEPS, Resources};
use super::transform::names::{Affix, Namespace};
use super::transform::{images, metadata, patch, replacements, value_add};
use super::{Result, loader};

const GENERATORS: &str = "ConfigMapGenerator SecretGenerator IAMPolicyGenerator HelmChartInflationGenerator";
const TRANSFORMERS: &str = "AnnotationsTransformer HashTransformer ImageTagTransformer LabelTransformer \
    NamespaceTransformer PatchJson6902Transformer PatchStrategicMergeTransformer PatchTransformer \
    PrefixSuffixTransformer PrefixTransformer ReplacementTransformer ReplicaCountTransformer SuffixTransformer \
    ValueAddTransformer";

struct Plugin {
    object: Resource,
    origin: Origin,
}

/// The entries of `field` are files, directories to build, or objects in a string. The last come first.
fn read(context: &Context, field: &str) -> Result<Vec<Plugin>> {
    let mut layer = Layer::default();
    let mut paths = Vec::new();
    for entry in context.fields.words(field)? {
        let documents = loader::parse_inline(&entry, &entry, Dialect::Kustomize);
        match documents.and_then(|documents| Resource::from_documents(&documents, &context.build.schemas)) {
            Ok(objects) => {
                for object in objects {
                    layer.resources.push(object)?;
                }
            }
            Err(problem) if !entry.may_be_path() => return Err(problem),
            Err(_) => paths.push(entry),
        }
    }
    context.gather(&paths, &mut layer)?;
    let plugin = |object: Resource| {
        context.build.loader.reader.sops.require_clear(&object.node)?;
        if object.node.str_at(&["apiVersion"]) != Some("builtin") {
            return Err(refuse(&object));
        }
        let mut origin = object.history.origin.as_deref().cloned().unwrap_or_else(|| context.origin(""));
        origin.plugin = Some([object.id.gvk.kind.clone(), object.id.name.clone(), object.namespace()]);
        Ok(Plugin { object, origin })
    };
    layer.resources.into_vec().into_iter().map(plugin).collect()
}

fn refuse(plugin: &Resource) -> Diagnostic {
    let function = ["config.kubernetes.io/function", "config.k8s.io/function"]
        .iter()
        .find_map(|key| plugin.node.str_at(&["metadata", "annotations", key]));
    let nature = match function {
        Some(function) if function.contains("container") => "a container function",
        Some(_) => "an exec function",
        None => "an exec or Go plugin",
    };
    plugin
        .error(format!("{} is {nature}, and only built-in plugins are run", plugin.id))
        .hint("build this directory with kustomize, and pass the result on standard input")
}

fn unknown(plugin: &Resource, role: &str, known: &'static str) -> Diagnostic {
    let kind = &plugin.id.gvk.kind;
    let problem = plugin.error(format!("{kind} is not a built-in {role}"));
    problem.hint(format!("those are {}", known.replace(' ', ", "))).suggest(kind, known.split(' '))
}

pub fn generate(context: &Context, resources: &mut Resources) -> Result<()> {
    for Plugin { object, origin } in read(context, "generators")? {
        let fields = Fields::new(&object.node, Rules::Plugin, "")?;
        let made = match object.id.gvk.kind.as_str() {
            "ConfigMapGenerator" => vec![data::generate(context, Kind::ConfigMap, &fields, None, Some(&object))?],
            "SecretGenerator" => vec![data::generate(context, Kind::Secret, &fields, None, Some(&object))?],
            "IAMPolicyGenerator" => workload_identity(context, &fields)?.into_iter().collect(),
            helm::PLUGIN => helm::of_plugin(context, &fields)?,
            _ => return Err(unknown(&object, "generator", GENERATORS)),
        };
        for mut generated in made {
            generated.resource.history.origin = context.build.metadata.origin(|| origin.clone());
            generate::absorb(context, resources, generated)?;
        }
    }
    Ok(())
}

/// The ServiceAccount of an IAMPolicyGenerator, which knows only GKE.
fn workload_identity(context: &Context, fields: &Fields) -> Result<Option<Generated>> {
    if fields.text("cloud")? != "gke" {
        return Ok(None);
    }
    let child = |name| fields.child(name, "")?.ok_or_else(|| fields.error(format!("`{name}` is missing")));
    let own = child("kubernetesService")?;
    let google = child("serviceAccount")?;
    let address =
        format!("{}@{}.iam.gserviceaccount.com", google.required("name")?.text, google.required("projectId")?.text);
    let mut object = Node::new(Value::Map(Map::new()), fields.node.position);
    object.set_at(&["apiVersion"], "v1");
    object.set_at(&["kind"], "ServiceAccount");
    object.set_at(&["metadata", "name"], own.required("name")?.node());
    object.set_at(&["metadata", "annotations", "iam.gke.io/gcp-service-account"], address);
    if let Some(namespace) = Some(own.word("namespace")?).filter(|namespace| !namespace.is_empty()) {
        object.set_at(&["metadata", "namespace"], namespace.node());
    }
    Ok(Some(Generated { resource: Resource::new(object, &context.build.schemas), behavior: Word::default() }))
}

pub fn transform(context: &Context, resources: &mut Resources) -> Result<()> {
    for Plugin { object, origin } in read(context, "transformers")? {
        run(context, &object, resources)?;
        context.build.metadata.trace(resources, || origin)?;
    }
    for Plugin { object, .. } in read(context, "validators")? {
        let earlier_work = resources.take_work();
        let mut checked = resources.clone();
        run(context, &object, &mut checked)?;
        resources.add_work(earlier_work + checked.take_work() + EDIT_STEPS * checked.places());
        if !checked.iter().map(|it| &it.node).eq(resources.iter().map(|it| &it.node)) {
            return Err(object.error("a validator may not change objects").hint("list it under `transformers`"));
        }
    }
    Ok(())
}

fn run(context: &Context, plugin: &Resource, resources: &mut Resources) -> Result<()> {
    let fields = Fields::new(&plugin.node, Rules::Plugin, "")?;
    context.build.limits.edit_all(&fields, resources)?;
    let specs = FieldSpec::read_all(&fields, "fieldSpecs")?;
    let affix = |affix, field, resources: &mut Resources| match fields.get("fieldSpecs") {
        Some(_) => Affix::apply(affix, context.build, &fields.word(field)?, &specs, resources),
        None => {
            Err(fields.error("`fieldSpecs` is missing").hint("for the name, add `fieldSpecs: [{path: metadata/name}]`"))
        }
    };
    match plugin.id.gvk.kind.as_str() {
        "AnnotationsTransformer" => metadata::set_pairs(&fields.pairs("annotations")?, &specs, resources),
        "LabelTransformer" => metadata::set_pairs(&fields.pairs("labels")?, &specs, resources),
        "HashTransformer" => generate::add_hashes(resources),
        "ImageTagTransformer" => {
            images::apply(context.build, fields.child("imageTag", "")?.as_slice(), &specs, resources)
        }
        "NamespaceTransformer" => Namespace::of_plugin(plugin, &fields)?.apply(context.build, &specs, resources),
        "PatchJson6902Transformer" => patch::apply_old_json(context, &fields, "jsonOp", resources),
        "PatchStrategicMergeTransformer" => {
            patch::apply_old_merges(context, &fields, &fields.words("paths")?, &fields.word("patches")?, resources)
        }
        "PatchTransformer" => patch::Patch::read(context, &fields)?.apply(context.build, resources),
        "PrefixTransformer" => affix(Affix::Prefix, "prefix", resources),
        "SuffixTransformer" => affix(Affix::Suffix, "suffix", resources),
        "PrefixSuffixTransformer" => {
            affix(Affix::Prefix, "prefix", resources)?;
            affix(Affix::Suffix, "suffix", resources)
        }
        "ReplacementTransformer" => replacements::apply(context, &fields, resources),
        "ReplicaCountTransformer" => {
            let entry = fields.child("replica", "")?.ok_or_else(|| fields.error("`replica` is missing"))?;
            metadata::set_replicas(&entry, &specs, resources)
        }
        "ValueAddTransformer" => value_add::apply(context, &fields, resources),
        _ => Err(unknown(plugin, "transformer", TRANSFORMERS)),
    }
}
