//! Checks an object's field names and types against its schema.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use windlass_manifest::{ErrorKind, FieldPath, Map, Node, Segment, Value, nearest, yaml};

use crate::keys::Keyed;
use crate::schema::Scalar;
use crate::stored::Quantity;
use crate::{ListType, Problem, Schema};

const OUT_OF_RANGE: &str = "must be between -2147483648 and 2147483647";

/// The unknown fields and wrong types in `object`. It finds only what the server would refuse, and not all of
/// that: required fields, ranges and rules are the server's to check.
pub fn validate(object: &Node, schema: &Schema) -> Vec<Problem> {
    let mut validator = Validator::default();
    validator.value(object, schema);
    validator.problems
}

/// The numbers in `object` that are too large for their fields. Server-side apply would store their lower bits without a
/// word, so no dry run shows them.
pub fn overflows(object: &Node, schema: &Schema) -> Vec<Problem> {
    let mut problems = if has_large_number(object) { validate(object, schema) } else { Vec::new() };
    problems.retain(|problem| problem.message == OUT_OF_RANGE);
    problems
}

fn has_large_number(node: &Node) -> bool {
    match &node.value {
        Value::Map(map) => map.iter().any(|(_, value)| has_large_number(value)),
        Value::List(items) => items.iter().any(has_large_number),
        _ => exceeds_32_bits(node),
    }
}

fn exceeds_32_bits(node: &Node) -> bool {
    let range = f64::from(i32::MIN)..=f64::from(i32::MAX);
    matches!(&node.value, Value::Number(number) if !range.contains(&number.as_f64()))
}

#[derive(Default)]
struct Validator {
    path: FieldPath,
    problems: Vec<Problem>,
}

impl Validator {
    fn report(&mut self, message: String, hint: Option<String>) {
        self.problems.push(Problem { hint, ..Problem::new(self.path.clone(), message) });
    }

    fn value(&mut self, node: &Node, schema: &Schema) {
        match (&node.value, schema.scalar()) {
            (Value::Null, _) => {}
            (_, Some(scalar)) => self.scalar(node, scalar, schema.is_native()),
            (Value::Map(map), _) if schema.is_map() => self.map(map, schema),
            (Value::List(items), _) if schema.is_list() => self.list(items, schema),
            (Value::Map(_), _) if schema.is_list() => {
                self.wrong_type(node, "a list", Some("start each item with `- `"))
            }
            _ if schema.is_list() => self.wrong_type(node, "a list", None),
            _ if schema.is_map() => self.wrong_type(node, "a map", None),
            _ => {}
        }
    }

    fn map(&mut self, map: &Map, schema: &Schema) {
        // The server takes any content for an object that is declared without fields.
        let is_closed = schema.field_names().next().is_some();
        for (name, value) in map.iter() {
            self.path.0.push(Segment::Field(name.clone()));
            let field = schema.field(name);
            if field.is_unknown() && is_closed && !value.is_null() {
                self.problems.push(Problem {
                    kind: ErrorKind::UnknownField,
                    path: self.path.clone(),
                    message: "unknown field".into(),
                    hint: hint_for_unknown(name, schema),
                });
            }
            self.value(value, &field);
            self.path.0.pop();
        }
    }

    fn list(&mut self, items: &[Node], schema: &Schema) {
        // The members of a set are values, which a path must not quote.
        let by_key = matches!(schema.list_type(), ListType::Map(_)) && !Keyed::new(schema, items).has_duplicates();
        for (index, item) in items.iter().enumerate() {
            let key = if by_key { schema.key_of(item).filter(|key| is_stated(key, item)) } else { None };
            self.path.0.push(key.unwrap_or(Segment::Index(index)));
            self.value(item, &schema.items());
            self.path.0.pop();
        }
    }

    fn scalar(&mut self, node: &Node, scalar: Scalar, is_native: bool) {
        let unquoted = node.as_str().and_then(yaml::non_string).map(Node::from);
        let unquote = unquoted.filter(|it| !it.is_null() && scalar.admits(it)).map(|_| "write it without quotes");
        match (scalar, &node.value) {
            (Scalar::Bytes, Value::String(text)) if is_native && !is_base64(text) => {
                self.report("is not valid base64".into(), None);
            }
            (Scalar::Quantity, Value::String(text)) if !Quantity::is_well_formed(text) => {
                self.report("is not a quantity".into(), Some("write it like 500m, 2 or 128Mi".into()));
            }
            (Scalar::Int32, _) if exceeds_32_bits(node) => self.report(OUT_OF_RANGE.into(), None),
            _ if scalar.admits(node) => {}
            (Scalar::String | Scalar::Bytes, Value::Number(_) | Value::Bool(_)) => {
                self.wrong_type(node, "a string", Some("put it in quotes"));
            }
            (Scalar::String | Scalar::Bytes, _) => self.wrong_type(node, "a string", None),
            (Scalar::Integer | Scalar::Int32, Value::Number(_)) => self.report("must be a whole number".into(), None),
            (Scalar::Integer | Scalar::Int32, _) => self.wrong_type(node, "a whole number", unquote),
            (Scalar::Number, _) => self.wrong_type(node, "a number", unquote),
            (Scalar::Boolean, _) => self.wrong_type(node, "true or false", unquote),
            (Scalar::IntOrString, _) => self.wrong_type(node, "a whole number or a string", None),
            (Scalar::Quantity, _) => self.wrong_type(node, "a quantity", None),
        }
    }

    fn wrong_type(&mut self, node: &Node, wanted: &str, hint: Option<&str>) {
        self.report(format!("must be {wanted}, not {}", node.type_name()), hint.map(String::from));
    }
}

/// Whether the item can be found again by this key, which is not so if all of it comes from defaults.
fn is_stated(key: &Segment, item: &Node) -> bool {
    matches!(key, Segment::Key(fields) if fields.iter().any(|(name, _)| item.get(name).is_some()))
}

/// A misspelling, or else a field that is indented too little.
fn hint_for_unknown(name: &str, parent: &Schema) -> Option<String> {
    if let Some(meant) = nearest(name, parent.field_names()) {
        return Some(format!("did you mean `{meant}`?"));
    }
    let holds_it = |field: &&str| *field != "status" && parent.field(field).field_names().any(|inner| inner == name);
    parent.field_names().find(holds_it).map(|field| format!("did you mean to put it under `{field}`?"))
}

/// As Go reads it: line breaks and stray bits in the last character do not count.
fn is_base64(text: &str) -> bool {
    let lenient = GeneralPurpose::new(&STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
    lenient.decode(text.replace(['\r', '\n'], "")).is_ok()
}
