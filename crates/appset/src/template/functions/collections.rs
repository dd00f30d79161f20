//! Sprig's functions for lists and maps.

use super::numbers::to_int;
use super::{Arguments, Function, MANY, Outcome, strings};
use crate::value::{Entries, Value, Winner, merge};

pub const ALL: &[Function] = &[
    ("list", 0..=MANY, |a| Ok(copy(a.values))),
    ("tuple", 0..=MANY, |a| Ok(copy(a.values))),
    ("first", 1..=1, |a| Ok(a.list(0)?.first().cloned().unwrap_or_default())),
    ("last", 1..=1, |a| Ok(a.list(0)?.last().cloned().unwrap_or_default())),
    ("rest", 1..=1, |a| Ok(copy(a.list(0)?.iter().skip(1)))),
    ("initial", 1..=1, |a| Ok(copy(a.list(0)?.iter().rev().skip(1).rev()))),
    ("reverse", 1..=1, |a| Ok(copy(a.list(0)?.iter().rev()))),
    ("append", 2..=2, |a| Ok(copy(a.list(0)?.iter().chain(a.from(1))))),
    ("prepend", 2..=2, |a| Ok(copy(a.from(1).iter().chain(a.list(0)?)))),
    ("concat", 0..=MANY, |a| Ok(copy(&every(a, Arguments::list)?.concat()))),
    ("compact", 1..=1, |a| Ok(copy(a.list(0)?.iter().filter(|item| !item.is_empty())))),
    ("without", 1..=MANY, |a| Ok(copy(a.list(0)?.iter().filter(|item| !a.from(1).contains(item))))),
    ("has", 2..=2, |a| Ok((*a.any(1) != Value::Nil && a.list(1)?.contains(a.any(0))).into())),
    ("uniq", 1..=1, unique),
    ("slice", 1..=3, slice),
    ("sortAlpha", 1..=1, sort),
    ("dict", 0..=MANY, |a| Ok(a.values.chunks(2).filter_map(entry).collect::<Entries>().into())),
    ("get", 2..=2, |a| Ok(a.map(0)?.get(a.text(1)?).cloned().unwrap_or_else(|| "".into()))),
    ("hasKey", 2..=2, |a| Ok(a.map(0)?.contains_key(a.text(1)?).into())),
    ("keys", 0..=MANY, |a| Ok(every(a, Arguments::map)?.into_iter().flat_map(Entries::keys).cloned().collect())),
    ("values", 1..=1, |a| Ok(copy(a.map(0)?.values()))),
    ("pick", 1..=MANY, |a| keep(a, true)),
    ("omit", 1..=MANY, |a| keep(a, false)),
    ("pluck", 1..=MANY, pluck),
    ("dig", 3..=MANY, dig),
    ("merge", 1..=MANY, |a| merge_all(a, Winner::First)),
    ("mergeOverwrite", 1..=MANY, |a| merge_all(a, Winner::Second)),
    ("deepCopy", 1..=1, |a| Ok(a.any(0).clone())),
];

fn copy<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    items.into_iter().cloned().collect()
}

/// Reads all arguments as one type.
fn every<'a, T>(a: Arguments<'a>, read: fn(Arguments<'a>, usize) -> Outcome<T>) -> Outcome<Vec<T>> {
    (0..a.values.len()).map(|index| read(a, index)).collect()
}

fn unique(a: Arguments) -> Outcome {
    let mut kept: Vec<&Value> = Vec::new();
    for item in a.list(0)? {
        a.budget.spend(kept.len() * item.size()?)?;
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    Ok(copy(kept))
}

fn slice(a: Arguments) -> Outcome {
    let items = a.list(0)?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index: usize| a.values.get(index).map(|value| usize::try_from(to_int(value)).unwrap_or(usize::MAX));
    let part = items.get(bound(1).unwrap_or(0)..bound(2).unwrap_or(items.len()));
    part.map(copy).ok_or_else(|| format!("the range is outside a list of {} items", items.len()))
}

fn sort(a: Arguments) -> Outcome {
    let mut items = strings(a.any(0));
    items.sort();
    Ok(Value::from_iter(items))
}

/// A last key without a value gets an empty string.
fn entry(pair: &[Value]) -> Option<(windlass_manifest::Text, Value)> {
    Some((pair.first()?.to_string().into(), pair.get(1).cloned().unwrap_or_else(|| "".into())))
}

fn keep(a: Arguments, is_named: bool) -> Outcome {
    let mut map = a.map(0)?.clone();
    map.retain(|key, _| a.from(1).contains(&key.clone().into()) == is_named);
    Ok(map.into())
}

fn pluck(a: Arguments) -> Outcome {
    let key = a.text(0)?;
    let maps = every(Arguments { values: a.from(1), ..a }, Arguments::map)?;
    Ok(copy(maps.into_iter().filter_map(|map| map.get(key))))
}

/// The arguments are the keys, then a default, then the map.
fn dig(a: Arguments) -> Outcome {
    let default = a.values.len() - 2;
    let mut found = a.any(default + 1);
    for index in 0..default {
        let map = found.as_map().ok_or_else(|| format!("{} has no keys", found.type_name()))?;
        match map.get(a.text(index)?) {
            Some(next) => found = next,
            None => return Ok(a.any(default).clone()),
        }
    }
    Ok(found.clone())
}

fn merge_all(a: Arguments, winner: Winner) -> Outcome {
    let mut merged = a.map(0)?.clone();
    for index in 1..a.values.len() {
        merge(&mut merged, a.map(index)?, winner);
    }
    Ok(merged.into())
}
