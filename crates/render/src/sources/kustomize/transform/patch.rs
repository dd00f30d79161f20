//! The three forms of patch: `patches`, `patchesStrategicMerge` and `patchesJson6902`.

use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Node, Position};

use super::{json_patch, strategic_merge};
use crate::sources::kustomize::fields::{Fields, Word};
use crate::sources::kustomize::layer::Context;
use crate::sources::kustomize::loader::{self, located};
use crate::sources::kustomize::resource::{History, Resource};
use crate::sources::kustomize::resources::{EDIT_STEPS, Resources};
use crate::sources::kustomize::selector::{self, Selector};
use crate::sources::kustomize::{Build, Result, scalar};
use crate::transforms::sops::Cleartext;

pub struct Patch {
    body: Body,
    target: Option<Selector>,
    allowed: Allowed,
    position: Option<Position>,
}

enum Body {
    Merges(Vec<Resource>),
    Operations(Node),
}

/// What of its target's identity a patch may change.
#[derive(Clone, Copy, Default)]
struct Allowed {
    name: bool,
    kind: bool,
}

impl Patch {
    pub fn read(context: &Context, entry: &Fields) -> Result<Self> {
        let source = Source::of_entry(context, entry, "patch", true)?;
        let body = match source.is_list() {
            true => Body::Operations(source.operations(context)?),
            false => Body::Merges(source.merges(context)?),
        };
        let target = entry.child("target", selector::FIELDS)?.as_ref().map(Selector::read).transpose()?;
        let options = entry.child("options", "allowNameChange allowKindChange")?;
        let option = |name| options.map_or(Ok(false), |options| options.flag(name));
        let allowed = Allowed { name: option("allowNameChange")?, kind: option("allowKindChange")? };
        Ok(Self { body, target, allowed, position: entry.node.position })
    }

    pub fn apply(self, build: &Build, resources: &mut Resources) -> Result<()> {
        let error = |message| Err(Diagnostic::error(message).at(self.position));
        let targets = |selector: &Selector, all: &mut _| select(build, selector, self.position, all);
        match (self.body, &self.target) {
            (Body::Operations(operations), _) if operations.items_at(&[]).is_empty() => Ok(()),
            (Body::Operations(_), None) => error("a JSON patch needs a `target`"),
            (Body::Operations(operations), Some(selector)) => {
                let targets = targets(selector, resources);
                count_operations(&operations, &targets, resources);
                targets.into_iter().try_for_each(|index| {
                    resources.edit(index, |resource| {
                        resource.remember_id();
                        json_patch::apply(build, resource, &operations)
                    })
                })
            }
            (Body::Merges(patches), None) => patches.iter().try_for_each(|patch| {
                let index = find_target(patch, resources)?;
                resources.edit(index, |resource| merge(build, resource, &patch.node, self.allowed))
            }),
            (Body::Merges(patches), Some(_)) if patches.len() > 1 => {
                error("a patch with a `target` may hold only one document")
            }
            (Body::Merges(patches), Some(selector)) => patches.into_iter().try_for_each(|patch| {
                merge_into_all(build, patch, self.allowed, &targets(selector, resources), resources)
            }),
        }
    }
}

/// `entries` are files or patches; `inline` is a plugin's `patches`.
pub fn apply_old_merges(
    context: &Context,
    owner: &Fields,
    entries: &[Word],
    inline: &Word,
    resources: &mut Resources,
) -> Result<()> {
    let mut patches = Vec::new();
    for entry in entries {
        patches.extend(match Source::inline(entry, false).merges(context) {
            Err(_) if entry.may_be_path() => Source::file(context, entry)?.merges(context)?,
            merges => merges?,
        });
    }
    patches.extend(Source::inline(inline, false).merges(context)?);
    if patches.is_empty() {
        return Err(entries
            .first()
            .map_or_else(|| owner.error("there is no patch"), |it| it.error("the patches are empty")));
    }
    patches.into_iter().try_for_each(|patch| {
        let index = find_target(&patch, resources)?;
        merge_into_all(context.build, patch, Allowed::default(), &[index], resources)
    })
}

pub fn apply_old_json(context: &Context, entry: &Fields, inline_field: &str, resources: &mut Resources) -> Result<()> {
    let target =
        entry.child("target", selector::FIELDS)?.ok_or_else(|| entry.error("a JSON patch needs a `target`"))?;
    target.required("name")?;
    let operations = Source::of_entry(context, entry, inline_field, false)?.operations(context)?;
    if operations.items_at(&[]).is_empty() {
        return Err(entry.error("this JSON patch has no operations"));
    }
    let targets = select(context.build, &Selector::read(&target)?, entry.node.position, resources);
    count_operations(&operations, &targets, resources);
    targets
        .into_iter()
        .try_for_each(|index| resources.edit(index, |it| json_patch::apply(context.build, it, &operations)))
}

/// Counts each operation as an edit of each target, since operations that undo each other leave the object small.
fn count_operations(operations: &Node, targets: &[usize], resources: &mut Resources) {
    resources.add_work(EDIT_STEPS * operations.items_at(&[]).len() * targets.len());
}

fn select(build: &Build, selector: &Selector, position: Option<Position>, resources: &mut Resources) -> Vec<usize> {
    let targets = selector.select(resources);
    if targets.is_empty() {
        build.warn(
            Diagnostic::warning("no object matches the target of this patch")
                .of_kind(windlass_manifest::ErrorKind::UnusedPatch)
                .at(position),
        );
    }
    targets
}

fn find_target(patch: &Resource, resources: &mut Resources) -> Result<usize> {
    let id = &patch.id;
    match resources.find_id(id)[..] {
        [index] => Ok(index),
        [] => {
            let problem = patch.error(format!("there is no {id} to patch"));
            let of_its_kind = || resources.iter().flat_map(Resource::ids).filter(|other| other.gvk.kind == id.gvk.kind);
            Err(match of_its_kind().find(|other| other.name == id.name) {
                Some(other) if other.gvk != id.gvk => problem.hint("the object of that name has another apiVersion"),
                Some(other) => {
                    problem.hint(format!("the object of that name is in the namespace `{}`", other.namespace))
                }
                None => problem.suggest(&id.name, of_its_kind().map(|other| other.name.as_str())),
            })
        }
        _ => Err(patch.error(format!("several objects are or were {id}")).hint("use the present name, or a `target`")),
    }
}

/// Here the patch's apiVersion does not count, and its labels and annotations are all text, a null too.
fn merge_into_all(
    build: &Build,
    mut patch: Resource,
    allowed: Allowed,
    targets: &[usize],
    resources: &mut Resources,
) -> Result<()> {
    patch.stringify("labels");
    patch.stringify("annotations");
    targets.iter().try_for_each(|index| {
        resources.edit(*index, |resource| {
            patch.node.set_at(&["apiVersion"], scalar::text_or_empty(resource.node.get("apiVersion")));
            merge(build, resource, &patch.node, allowed)
        })
    })
}

fn merge(build: &Build, resource: &mut Resource, patch: &Node, allowed: Allowed) -> Result<()> {
    if allowed.name || allowed.kind {
        resource.remember_id();
    }
    let has_namespace = !resource.namespace().is_empty();
    let fixed = [
        (&["kind"][..], !allowed.kind),
        (&["metadata", "name"], !allowed.name),
        (&["metadata", "namespace"], has_namespace),
    ];
    let kept = fixed.map(|(path, is_fixed)| (path, if is_fixed { resource.node.at(path).cloned() } else { None }));
    let merged = strategic_merge::merge(build, std::mem::take(&mut resource.node), patch)
        .map_err(|problem| problem.note(format!("while patching {}", resource.id)))?;
    let Some(merged) = merged else { return Ok(()) };
    resource.node = merged;
    if !has_namespace {
        resource.node.remove_at(&["metadata", "namespace"]);
    }
    for (path, value) in kept {
        if let Some(value) = value {
            resource.node.set_at(path, value);
        }
    }
    let clears = |node: Option<&Node>| {
        node.is_some_and(|it| it.is_null() || matches!(it.str_at(&["$patch"]), Some("replace" | "delete")))
    };
    if clears(patch.get("metadata")) || clears(patch.at(&["metadata", "annotations"])) {
        resource.history = History::default();
    }
    resource.refresh(&build.schemas);
    build.limits.weigh(resource)
}

/// The text of a patch.
struct Source {
    text: String,
    /// The string in the kustomization, or the file's name there.
    word: Word,
    file: Option<Cleartext>,
}

impl Source {
    fn inline(word: &Word, trim: bool) -> Self {
        Self { text: if trim { word.trim() } else { word }.to_owned(), word: word.clone(), file: None }
    }

    fn file(context: &Context, path: &Word) -> Result<Self> {
        let file = context.build.loader.file(context.root, path)?;
        let file = context.build.loader.text(&file).map_err(|problem| located(problem, path))?;
        Ok(Self { text: file.text.clone(), word: path.clone(), file: Some(file) })
    }

    fn of_entry(context: &Context, entry: &Fields, inline_field: &str, trim: bool) -> Result<Self> {
        let path = entry.word("path")?;
        let inline = Self::inline(&entry.word(inline_field)?, trim);
        match (path.is_empty(), inline.text.is_empty()) {
            (true, false) => Ok(inline),
            (false, true) => Self::file(context, &path),
            _ => Err(entry.error(format!("a patch needs either `path` or `{inline_field}`, and not both"))),
        }
    }

    fn is_list(&self) -> bool {
        let is_content = |line: &&str| !line.is_empty() && !line.starts_with('#') && !line.starts_with("---");
        self.text.lines().map(str::trim).find(is_content).is_some_and(|line| line.starts_with(['-', '[']))
    }

    fn parse(&self, context: &Context, dialect: Dialect) -> Result<Vec<Node>> {
        let documents = match &self.file {
            Some(file) => file.parse(dialect),
            None => loader::parse_inline(&self.text, &self.word, dialect),
        }?;
        context.build.limits.size.add_trees(&documents)?;
        Ok(documents)
    }

    fn merges(&self, context: &Context) -> Result<Vec<Resource>> {
        Resource::from_documents(&self.parse(context, Dialect::Kustomize)?, &context.build.schemas)
    }

    fn operations(&self, context: &Context) -> Result<Node> {
        let mut operations = self.parse(context, Dialect::Settings)?.into_iter().next().unwrap_or_default();
        if self.text.starts_with('[') && serde_json::from_str::<Node>(&self.text).is_err() {
            return Err(Diagnostic::error("a patch that starts with `[` must be JSON")
                .at(operations.position)
                .hint("put its keys and strings in double quotes, or write one `- op: ...` for each operation"));
        }
        if operations.as_list().is_none() {
            return Err(located(scalar::unexpected("a list of JSON patch operations", &operations), &self.word));
        }
        scalar::respell(&mut operations);
        Ok(operations)
    }
}
