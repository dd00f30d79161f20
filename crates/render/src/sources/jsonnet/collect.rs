//! Finds the objects in a program's value, at any depth of arrays and maps.

use windlass_manifest::{Diagnostic, Node, Object, Value};

/// One misplaced map of settings would otherwise give an error for each.
const MAX_PROBLEMS: usize = 10;

pub(super) fn objects(value: &Node) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let mut found = Vec::new();
    visit(value, "$", &mut found);
    let objects = crate::all(found).map_err(|problems| Vec::from_iter(problems.into_iter().take(MAX_PROBLEMS)))?;
    Ok(objects.into_iter().flatten().collect())
}

fn visit(node: &Node, path: &str, found: &mut Vec<Result<Vec<Object>, Vec<Diagnostic>>>) {
    match &node.value {
        Value::Null => {}
        Value::List(items) => {
            for (at, item) in items.iter().enumerate() {
                visit(item, &format!("{path}[{at}]"), found);
            }
        }
        Value::Map(map) if node.str_at(&["kind"]).or(node.str_at(&["apiVersion"])).is_none() => {
            for (key, field) in map.iter() {
                visit(field, &format!("{path}.{key}"), found);
            }
        }
        Value::Map(_) if super::tanka::is_environment(node) => found.push(Ok(vec![Object(node.clone())])),
        Value::Map(_) => found.push(crate::objects::from_documents([node.clone()]).map_err(|problems| {
            problems.into_iter().map(|problem| problem.note(format!("it is {path} of the result"))).collect()
        })),
        _ => found.push(Err(Diagnostic::error(format!("{path} is {}, and in no Kubernetes object", node.type_name()))
            .at(node.position)
            .hint("an object needs apiVersion and kind; hide a field of settings by writing `::` for `:`")
            .into())),
    }
}
