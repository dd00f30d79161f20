//! Objects that several apps of a project may declare: the namespace that they share, and the CRDs that come with each
//! release of a chart. Such an object belongs to the first.

use windlass_manifest::{Diagnostic, Map, Node, Object, ObjectId, Value};

use crate::input::desired::Item;
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_namespace};
use crate::record::marks::App;

/// Whether several apps of a project may declare the object.
pub fn is_shareable(id: &ObjectId) -> bool {
    is_namespace(id) || is_crd(id)
}

/// A shareable object that belongs to another app, and stays as that app has it.
pub(super) struct Shared<'a> {
    owner: App,
    object: &'a Object,
}

impl Shared<'_> {
    /// A warning if it makes a difference that `item` is not applied.
    pub fn warning(&self, item: &Item) -> Option<Diagnostic> {
        if !differs(item, self.object) {
            return None;
        }
        let text = format!("{} stays as the app {} has it, with other versions or fields", item.id, self.owner.name);
        let hint = "bring the two in line, or leave it out of one with `skipCrds` or `skip`";
        Some(Diagnostic::warning(text).at(item.manifest.position).hint(hint))
    }
}

/// The other app's object, if `item` is shareable and that app has it or is about to write it.
pub(super) fn held_by_another_app<'a>(item: &Item, inputs: &Inputs<'a>) -> Option<Shared<'a>> {
    if !is_shareable(&item.id) || inputs.desired.project_context.is_none() {
        return None;
    }
    let is_free =
        |live| inputs.snapshot.abandoned.contains(&item.id) || (inputs.options().take_over && differs(item, live));
    let live = inputs.live(&item.id).filter(|live| !is_free(live));
    let expected = inputs.desired.expected.iter().filter(|object| object.id() == item.id);
    for object in expected.chain(live) {
        if let Some(owner) = App::marked_on(object)
            && owner != inputs.request.app
        {
            return Some(Shared { owner, object });
        }
    }
    None
}

/// Whether `item` is a CRD with other versions or fields than `theirs`.
fn differs(item: &Item, theirs: &Object) -> bool {
    let versions = |crd: &Object| crd.at(&["spec", "versions"]).and_then(without_blanks);
    is_crd(&item.id) && versions(&item.manifest) != versions(theirs)
}

/// `node` without null, false and empty values, since the server drops some of those from a CRD.
fn without_blanks(node: &Node) -> Option<Node> {
    match &node.value {
        Value::Map(map) => {
            let kept: Map = map.iter().filter_map(|(key, value)| Some((key.clone(), without_blanks(value)?))).collect();
            if kept.is_empty() { None } else { Some(kept.into()) }
        }
        Value::List(items) => {
            let kept: Vec<_> = items.iter().filter_map(without_blanks).collect();
            if kept.is_empty() { None } else { Some(kept.into()) }
        }
        Value::Null | Value::Bool(false) => None,
        Value::String(text) if text.is_empty() => None,
        _ => Some(node.clone()),
    }
}
