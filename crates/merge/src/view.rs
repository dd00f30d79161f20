//! The part of a live object that a manifest speaks about.

use windlass_manifest::{Map, Node, Value};

use crate::Schema;
use crate::keys::Keyed;
use crate::siblings::rivals;

/// The live values of the fields that `desired` declares, with list items in their live order, and atomic maps
/// and lists whole. It changes whenever applying `desired` again would change something, and not when others
/// add fields or items of their own. A null in `desired` declares its field, too.
pub fn declared_view(desired: &Node, live: &Node, schema: &Schema) -> Node {
    view(desired, live, &schema.or_any_object())
}

fn view(desired: &Node, live: &Node, schema: &Schema) -> Node {
    match (&desired.value, &live.value) {
        _ if schema.is_atomic(desired) => live.clone(),
        (Value::Map(desired), Value::Map(live)) => map_view(desired, live, schema).into(),
        (Value::List(desired), Value::List(live)) => {
            let desired = Keyed::new(schema, desired);
            let items = schema.items();
            let repeated = desired.repeated();
            let seen = |(id, item): (String, &Node)| {
                let wanted = desired.get(&id)?;
                Some(if repeated.contains(id.as_str()) { item.clone() } else { view(wanted, item, &items) })
            };
            Keyed::new(schema, live).items.into_iter().filter_map(seen).collect::<Vec<_>>().into()
        }
        _ => live.clone(),
    }
}

fn map_view(desired: &Map, live: &Map, schema: &Schema) -> Map {
    let declared = desired.iter().filter_map(|(name, wanted)| {
        let field = schema.field(name);
        let seen = view(wanted, live.get(name)?, &field);
        // The server leaves out an empty collection, until somebody adds to it.
        if field.omits(&seen) { None } else { Some((name.clone(), seen)) }
    });
    let rivals =
        rivals(schema, desired, live).into_iter().filter_map(|name| Some((name.clone(), live.get(name)?.clone())));
    declared.chain(rivals).collect()
}
