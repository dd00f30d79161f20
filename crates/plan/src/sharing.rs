//! Objects that several apps of a project may declare: the namespace that they share, and the CRDs that come with each
//! release of a chart. Such an object belongs to the first.

use windlass_manifest::{Diagnostic, Map, Node, Object, ObjectId, Value};

use crate::App;
use crate::context::Context;
use crate::desired::Item;
use crate::kinds::{is_crd, is_namespace};

/// Whether several apps of a project may declare the object.
pub fn is_shareable(id: &ObjectId) -> bool {
    is_namespace(id) || is_crd(id)
}

/// Some if the object is another app's; with a warning if that makes a difference.
pub(crate) fn leaves_to_another(item: &Item, context: &Context) -> Option<Option<Diagnostic>> {
    if !is_shareable(&item.id) || context.desired.project_context.is_none() {
        return None;
    }
    let differs = |theirs: &Object| is_crd(&item.id) && versions(&item.manifest) != versions(theirs);
    let is_free =
        |live| context.snapshot.abandoned.contains(&item.id) || (context.options().take_over && differs(live));
    let expected = context.desired.expected.iter().filter(|object| object.id() == item.id);
    let anothers = |object| Some((App::marked_on(object).filter(|other| *other != context.request.app)?, object));
    let (owner, theirs) = expected.chain(context.live(&item.id).filter(|live| !is_free(live))).find_map(anothers)?;
    Some(differs(theirs).then(|| {
        let text = format!("{} stays as the app {} has it, with other versions or fields", item.id, owner.name);
        let hint = "bring the two in line, or leave it out of one with `skipCrds` or `skip`";
        Diagnostic::warning(text).at(item.manifest.position).hint(hint)
    }))
}

fn versions(crd: &Object) -> Option<Node> {
    without_blanks(crd.at(&["spec", "versions"])?)
}

/// The server drops some of those from a CRD.
fn without_blanks(node: &Node) -> Option<Node> {
    match &node.value {
        Value::Map(map) => {
            let kept: Map = map.iter().filter_map(|(key, value)| Some((key.clone(), without_blanks(value)?))).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::List(items) => {
            let kept: Vec<_> = items.iter().filter_map(without_blanks).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        _ => (!node.is_null() && node.as_str() != Some("") && node.as_bool() != Some(false)).then(|| node.clone()),
    }
}
