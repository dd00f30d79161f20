//! Turned into text, a fraction has 17 digits in the reference implementations: 0.1 gives `0.10000000000000001`.
//! Our interpreter prints the shortest form. So on their way into text such numbers are swapped for marked strings,
//! whose marks and quotes are then taken out of the result.

use rsjsonnet_lang::program::{Program, Value};
use windlass_manifest::{Map, Node};

const OPEN: &str = "\u{f8f0}\u{f8f1}";
const CLOSE: &str = "\u{f8f1}\u{f8f0}";

/// `value` with the numbers marked that would be spelt differently, if it has any.
pub(super) fn mark<'p>(value: &Value<'p>, program: &mut Program<'p>) -> Option<Value<'p>> {
    let mut changed = false;
    let mut mark_all = |values: Vec<&mut Value<'p>>| {
        for value in values {
            if let Some(marked) = mark(value, program) {
                *value = marked;
                changed = true;
            }
        }
    };
    if let Some(mut items) = value.to_array() {
        mark_all(items.iter_mut().collect());
        changed.then(|| program.make_array(&items))
    } else if let Some(mut fields) = value.to_object() {
        mark_all(fields.iter_mut().map(|(_, field)| field).collect());
        changed.then(|| program.make_object(&fields))
    } else {
        let number = value.as_number()?;
        let text = spell(number);
        (text != number.to_string()).then(|| Value::string(&[OPEN, &text, CLOSE].concat()))
    }
}

pub(super) fn unmark(text: &str) -> String {
    if !text.contains(OPEN) {
        return text.into();
    }
    let unquoted = text.replace(&format!("\"{OPEN}"), "").replace(&format!("{CLOSE}\""), "");
    unquoted.replace(OPEN, "").replace(CLOSE, "")
}

/// As C's `%.0f` for a whole number, and its `%.17g` for any other.
fn spell(number: f64) -> String {
    if number.fract() == 0.0 {
        return format!("{number:.0}");
    }
    let scientific = format!("{number:.16e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let trim = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent.parse::<i32>().unwrap_or(0) {
        exponent @ ..-4 => format!("{}e-{:02}", trim(digits), -exponent),
        exponent => trim(&format!("{number:.*}", (16 - exponent).max(1) as usize)),
    }
}

/// How a format string shows each of its values, by place and by name: `"text"` for `%s`, the precision for `%f`,
/// and null for any other way or for several.
pub(super) fn format_fields(format: &str) -> Node {
    let mut by_place = Vec::new();
    let mut by_name = Map::new();
    let mut rest = format;
    while let Some((_, after)) = rest.split_once('%') {
        let named = after.strip_prefix('(').and_then(|named| named.split_once(')'));
        let specifier = named.map_or(after, |(_, specifier)| specifier);
        let tail = specifier.trim_start_matches(|c: char| c.is_ascii_digit() || "#- +.*hlL".contains(c));
        let options = &specifier[..specifier.len() - tail.len()];
        by_place.extend(options.matches('*').map(|_| Node::default()));
        let mut characters = tail.chars();
        let conversion = characters.next();
        rest = characters.as_str();
        let precision = options.split_once('.').map_or(Some(6), |(_, digits)| digits.parse::<u8>().ok());
        let how = match (conversion, precision) {
            (Some('%'), _) => continue,
            (Some('s'), _) => "text".into(),
            (Some('f' | 'F'), Some(precision)) => i64::from(precision).into(),
            _ => Node::default(),
        };
        if let Some((name, _)) = named {
            by_name.insert(
                name,
                if by_name.get(name).is_some_and(|it| *it != how) { Node::default() } else { how.clone() },
            );
        }
        by_place.push(how);
    }
    Map::from_iter([("byPlace", by_place.into()), ("byName", by_name.into())]).into()
}
