//! A path to a field in objects of some kind, such as `spec/template/metadata/labels`.

use std::sync::Arc;

use windlass_manifest::{Diagnostic, List, Map, Node, Text, Value};

use crate::sources::kustomize::fields::{Fields, Word};
use crate::sources::kustomize::resource::{Gvk, Resource};
use crate::sources::kustomize::{Result, limits, scalar, selector};

const FIELDS: &str = "group version kind path create";

#[derive(Clone, PartialEq)]
pub struct FieldSpec {
    pub gvk: Gvk,
    pub path: Text,
    pub create: bool,
    segments: Arc<[Segment]>,
}

#[derive(Clone, PartialEq)]
struct Segment {
    key: Text,
    /// Written `key[]`. A list is never created, though a null becomes an empty one.
    is_list: bool,
}

/// What is made of a field that is absent or null, if the spec says `create`.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaf {
    Scalar,
    Map,
    /// Nothing is created, whatever the spec says.
    Existing,
}

impl FieldSpec {
    pub fn new(gvk: Gvk, path: &str, create: bool) -> Self {
        let segment =
            |key: String| Segment { key: key.trim_end_matches("[]").trim().into(), is_list: key.ends_with("[]") };
        Self { gvk, path: path.into(), create, segments: split(path, '/').into_iter().map(segment).collect() }
    }

    pub fn read(gvk: Gvk, path: &Word, create: bool) -> Result<Self> {
        limits::check_path(path, '/').map(|()| Self::new(gvk, path, create))
    }

    pub fn for_kind(&self, gvk: Gvk) -> Self {
        Self { gvk, ..self.clone() }
    }

    pub fn read_all(fields: &Fields, name: &str) -> Result<Vec<Self>> {
        let read = |spec: &Fields| Self::read(selector::read_gvk(spec)?, &spec.word("path")?, spec.flag("create")?);
        fields.children(name, FIELDS)?.iter().map(read).collect()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.segments.iter().map(|segment| segment.key.as_str())
    }

    /// Calls `edit` on each field at this path, through any lists on the way, if the object is of this kind.
    pub fn visit(&self, resource: &mut Resource, leaf: Leaf, edit: impl FnMut(&mut Node) -> Result<()>) -> Result<()> {
        if self.gvk.selects(&resource.id.gvk) { self.visit_any(resource, leaf, edit) } else { Ok(()) }
    }

    pub fn visit_any(
        &self,
        resource: &mut Resource,
        leaf: Leaf,
        mut edit: impl FnMut(&mut Node) -> Result<()>,
    ) -> Result<()> {
        let leaf = if self.create { leaf } else { Leaf::Existing };
        // Looking first keeps the tree shared, and most paths lead nowhere.
        if leaf == Leaf::Existing && !may_reach(&resource.node, &self.segments) {
            return Ok(());
        }
        walk(&mut resource.node, &self.segments, leaf, &mut edit)
            .map_err(|problem| problem.note(format!("at `{}` of {}", self.path, resource.id)))
    }
}

/// Splits a path, in which a backslash takes the meaning from the separator, and which may start with one.
pub fn split(path: &str, separator: char) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in path.strip_prefix(separator).unwrap_or(path).split(separator) {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.push(separator);
                last.push_str(part);
            }
            None => parts.push(part.to_owned()),
        }
    }
    parts
}

/// False only where [`walk`] would neither change anything nor fail.
fn may_reach(node: &Node, segments: &[Segment]) -> bool {
    let Some((segment, rest)) = segments.split_first() else { return true };
    match &node.value {
        Value::Null => false,
        Value::List(items) => items.iter().any(|item| may_reach(item, segments)),
        Value::Map(map) => map
            .get(&segment.key)
            .map_or(segment.key.is_empty(), |child| (segment.is_list && child.is_null()) || may_reach(child, rest)),
        _ => true,
    }
}

fn walk(
    node: &mut Node,
    segments: &[Segment],
    leaf: Leaf,
    edit: &mut dyn FnMut(&mut Node) -> Result<()>,
) -> Result<()> {
    let Some((segment, rest)) = segments.split_first() else { return edit(node) };
    let position = node.position;
    let map = match &mut node.value {
        Value::Null => return Ok(()),
        Value::List(items) => return items.make_mut().iter_mut().try_for_each(|item| walk(item, segments, leaf, edit)),
        Value::Map(_) if segment.key.is_empty() => {
            return Err(Diagnostic::error("a field spec has an empty name in its path"));
        }
        Value::Map(map) => map,
        _ => return Err(scalar::unexpected("a map or a list", node)),
    };
    let creates = leaf != Leaf::Existing && !segment.is_list;
    let child = if creates { Some(map.entry(&segment.key)) } else { map.get_mut(&segment.key) };
    let Some(child) = child else { return Ok(()) };
    if child.is_null() && (creates || segment.is_list) {
        let empty = match leaf {
            _ if segment.is_list => Value::List(List::new()),
            Leaf::Scalar if rest.is_empty() => Value::String(Text::new()),
            _ => Value::Map(Map::new()),
        };
        *child = Node::new(empty, child.position.or(position));
    }
    walk(child, rest, leaf, edit)
}

/// Adds the specs that are new. As in kustomize, one for all kinds is not new beside one for a single kind.
pub fn merge(specs: &mut Vec<FieldSpec>, incoming: &[FieldSpec]) -> Result<()> {
    for spec in incoming {
        match specs.iter().find(|known| known.path == spec.path && spec.gvk.selects(&known.gvk)) {
            None => specs.push(spec.clone()),
            Some(known) if known.create == spec.create => {}
            Some(_) => {
                return Err(Diagnostic::error(format!("two field specs for `{}` disagree about `create`", spec.path))
                    .hint("kustomize's own may be one of them; remove yours, or change its `create`"));
            }
        }
    }
    Ok(())
}
