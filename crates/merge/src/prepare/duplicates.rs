//! Items of one list with the same key, which server-side apply refuses.

use windlass_manifest::{FieldPath, Node, Segment};

use super::{Prepared, visit_all};
use crate::keys::{Keyed, segment_of};
use crate::{ListType, Problem, Repair, RepairKind, Schema};

pub fn resolve(prepared: &mut Prepared, schema: &Schema, problems: &mut Vec<Problem>) {
    let Prepared { object, repairs, warnings, .. } = prepared;
    visit_all(object, schema, &mut FieldPath::default(), &mut |node, schema, path| {
        let Some(items) = node.as_list().filter(|items| items.len() > 1 && !schema.is_atomic(node)) else { return };
        let keyed = Keyed::new(schema, items);
        if !keyed.has_duplicates() {
            return;
        }
        let is_env = path.0.last() == Some(&Segment::Field("env".into()));
        let mut kept = Vec::new();
        for (index, (id, item)) in keyed.items.iter().enumerate() {
            let last = keyed.index_of(id).unwrap_or(index);
            if last == index {
                kept.push((*item).clone());
            } else if !is_env {
                problems.push(repeated(schema, path, index, last));
            } else if is_expanded_in(item, &items[index + 1..=last]) {
                problems.push(needed_twice(path.join(segment_of(schema, item, index))));
            } else {
                let path = path.join(segment_of(schema, item, index));
                if repairs.iter().all(|repair| repair.path != path) {
                    warnings.push(overridden(path.clone()));
                    repairs.push(Repair { kind: RepairKind::DuplicateKey, path });
                }
            }
        }
        node.value = Node::from(kept).value;
    });
}

/// Whether one of `later` reads the variable as `$(NAME)`, and so depends on the entry that would be dropped.
fn is_expanded_in(variable: &Node, later: &[Node]) -> bool {
    let reference = format!("$({})", variable.str_at(&["name"]).unwrap_or_default());
    later.iter().filter_map(|entry| entry.str_at(&["value"])).any(|value| value.replace("$$", "").contains(&reference))
}

fn overridden(path: FieldPath) -> Problem {
    Problem::new(path, "is set more than once; the last entry wins").hint("remove the others")
}

fn needed_twice(path: FieldPath) -> Problem {
    Problem::new(path, "is set more than once, and an earlier entry is read through $(...), so it cannot be dropped")
        .hint("give the earlier entry another name")
}

fn repeated(list: &Schema, path: &FieldPath, first: usize, last: usize) -> Problem {
    let same = match list.list_type() {
        ListType::Map(keys) => keys.join(" and "),
        _ => "value".into(),
    };
    let other = FieldPath(path.0.last().cloned().into_iter().chain([Segment::Index(first)]).collect());
    Problem::new(path.join(Segment::Index(last)), format!("has the same {same} as {other}"))
        .hint("remove one of them, or merge the two")
}
