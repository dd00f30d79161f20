//! The order of a merged list. Declared items are always in their declared order; the question is where the
//! items of others go.

use crate::keys::Keyed;

/// An index into the desired list, or into the live one for an item that only it has.
#[derive(Clone, Copy)]
pub enum ItemIndex {
    Desired(usize),
    Live(usize),
}

/// As the server does it: others' items keep their place, and a new item comes as late as it can.
pub fn as_the_server(desired: &Keyed, live: &Keyed) -> Vec<ItemIndex> {
    let is_shared = |index: &usize| live.contains(&desired.items[*index].0);
    let mut shared = (0..desired.items.len()).filter(is_shared).peekable();
    let mut order = Vec::new();
    let mut placed = 0;
    for (live_index, (id, _)) in live.items.iter().enumerate() {
        match desired.index_of(id) {
            None => order.push(ItemIndex::Live(live_index)),
            Some(index) if shared.next_if_eq(&index).is_some() => {
                order.extend((placed..=index).map(ItemIndex::Desired));
                placed = index + 1;
            }
            Some(_) => {}
        }
    }
    order.extend((placed..desired.items.len()).map(ItemIndex::Desired));
    order
}

/// As kubectl does it: another's item goes before a declared one only if it stood before it. The first `freed`
/// new items count as having stood at the end, since kubectl appends them in place of the items it removes.
pub fn as_kubectl(desired: &Keyed, live: &Keyed, kept: &[usize], mut freed: usize) -> Vec<ItemIndex> {
    let mut others = kept.iter().copied().peekable();
    let mut order = Vec::new();
    for (index, (id, _)) in desired.items.iter().enumerate() {
        let stood_at = live.index_of(id).or_else(|| {
            freed = freed.checked_sub(1)?;
            Some(usize::MAX)
        });
        while let Some(other) = others.next_if(|other| stood_at.is_some_and(|stood_at| *other < stood_at)) {
            order.push(ItemIndex::Live(other));
        }
        order.push(ItemIndex::Desired(index));
    }
    order.extend(others.map(ItemIndex::Live));
    order
}
