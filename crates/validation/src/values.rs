//! The keywords of a schema that are about one value alone: its type, size, range, pattern and format.

use windlass_manifest::{Node, Value};

use crate::pattern::Patterns;
use crate::schema::Schema;
use crate::{formats, verdict};

/// Beyond this, a float does not tell one whole number from the next.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

/// The demands that a value does not surely meet: whether it meets each, and what it asks for.
#[derive(Default)]
struct Objections(Vec<(Option<bool>, String)>);

pub(crate) fn objections(node: &Node, schema: Schema, patterns: &mut Patterns) -> Vec<(Option<bool>, String)> {
    let mut objections = Objections::default();
    if let Some(wanted) = missed_type(node, schema) {
        return vec![(Some(false), format!("must be {wanted}, not {}", node.type_name()))];
    }
    let allowed = schema.list("enum");
    if !allowed.is_empty() {
        objections.require(is_among(node, allowed), || {
            format!("must be one of {}", allowed.iter().map(Node::to_json).collect::<Vec<_>>().join(", "))
        });
    }
    match &node.value {
        Value::Number(number) => objections.check_number(number.as_f64(), schema),
        Value::String(text) => objections.check_text(text, schema, patterns),
        Value::List(items) => objections.check_size(items.len(), schema, "Items", "item"),
        Value::Map(map) => objections.check_size(map.len(), schema, "Properties", "field"),
        Value::Null | Value::Bool(_) => {}
    }
    objections.0
}

/// The type that the schema asks for, if the value has another.
fn missed_type(node: &Node, schema: Schema) -> Option<&'static str> {
    let is_whole = matches!(node.value, Value::Number(number) if number.as_f64().fract() == 0.0);
    let (wanted, has_it) = match schema.text("type").unwrap_or_default() {
        _ if node.is_null() && schema.is_set("nullable") => return None,
        _ if schema.is_int_or_string() => ("a whole number or a string", is_whole || node.as_str().is_some()),
        "string" => ("a string", node.as_str().is_some()),
        "integer" => ("a whole number", is_whole),
        "number" => ("a number", matches!(node.value, Value::Number(_))),
        "boolean" => ("true or false", node.as_bool().is_some()),
        "array" => ("a list", node.as_list().is_some()),
        "object" => ("a map", node.as_map().is_some()),
        _ => return None,
    };
    (!has_it).then_some(wanted)
}

fn is_among(node: &Node, allowed: &[Node]) -> Option<bool> {
    match node.value {
        Value::Null => None,
        _ if allowed.contains(node) => Some(true),
        // The server may cut off the fraction before it compares.
        Value::Number(number) if allowed.iter().any(|it| it.as_i64() == Some(number.as_f64() as i64)) => None,
        _ => Some(false),
    }
}

impl Objections {
    fn require(&mut self, holds: Option<bool>, demand: impl FnOnce() -> String) {
        if holds != Some(true) {
            self.0.push((holds, demand()));
        }
    }

    fn check_text(&mut self, text: &str, schema: Schema, patterns: &mut Patterns) {
        let length = text.chars().count() as f64;
        if let Some(least) = schema.number("minLength") {
            self.require(Some(length >= least), || format!("must be at least {} long", count(least, "character")));
        }
        if let Some(most) = schema.number("maxLength") {
            self.require(Some(length <= most), || format!("must be at most {} long", count(most, "character")));
        }
        if let Some(pattern) = schema.text("pattern") {
            let matches = patterns.get(pattern, text).map(|regex| regex.is_match(text));
            self.require(matches, || format!("must match the pattern {pattern}"));
        }
        if let Some(format) = schema.text("format") {
            self.require(formats::has_format(text, format), || format!("must have the format {format}"));
        }
    }

    fn check_size(&mut self, size: usize, schema: Schema, keyword: &str, noun: &str) {
        if let Some(least) = schema.number(&format!("min{keyword}")) {
            self.require(Some(size as f64 >= least), || format!("must have at least {}", count(least, noun)));
        }
        if let Some(most) = schema.number(&format!("max{keyword}")) {
            self.require(Some(size as f64 <= most), || format!("must have at most {}", count(most, noun)));
        }
    }

    fn check_number(&mut self, number: f64, schema: Schema) {
        type Test = fn(f64, f64) -> Option<bool>;
        let lower: (Test, _) = match schema.is_set("exclusiveMinimum") {
            true => (|number, bound| Some(number > bound), "more than"),
            false => (|number, bound| Some(number >= bound), "at least"),
        };
        let upper: (Test, _) = match schema.is_set("exclusiveMaximum") {
            true => (|number, bound| Some(number < bound), "less than"),
            false => (|number, bound| Some(number <= bound), "at most"),
        };
        let multiple: (Test, _) = (is_multiple, "a multiple of");
        for (keyword, (test, words)) in [("minimum", lower), ("maximum", upper), ("multipleOf", multiple)] {
            let Some(bound) = schema.number(keyword) else { continue };
            let holds = test(number, bound);
            // The server cuts the fraction off the bound of a whole number.
            let is_sure = number.fract() != 0.0 || test(number, bound.trunc()) == holds;
            let holds = holds.filter(|_| is_sure && number.abs() < LARGEST_EXACT);
            self.require(holds, || format!("must be {words} {bound}"));
        }
        // Only newer servers check this format.
        if schema.text("format") == Some("int32") && i32::try_from(number as i64).is_err() {
            self.require(None, String::new);
        }
    }
}

fn is_multiple(number: f64, factor: f64) -> Option<bool> {
    if factor <= 0.0 {
        return None;
    }
    if number.fract() == 0.0 && factor.fract() == 0.0 {
        return Some(number % factor == 0.0);
    }
    // The server allows for errors of rounding.
    let quotient = number / factor;
    let error = (quotient - quotient.round()).abs();
    verdict(error == 0.0, error > 1e-6 * quotient.abs().max(1.0))
}

fn count(number: f64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1.0 { "" } else { "s" })
}
