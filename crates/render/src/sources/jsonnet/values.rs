//! The interpreter's values as trees, and back.

use rsjsonnet_lang::program::{Program, Thunk, Value, ValueKind};
use windlass_manifest::yaml::MAX_DEPTH;
use windlass_manifest::{self as manifest, Diagnostic, Node, Number};

use crate::bounds;

pub(super) fn to_node(value: &Value<'_>) -> Result<Node, Diagnostic> {
    convert(value, 0, &mut 0)
}

/// `size` adds up the bytes of the result, in which a value that the program shares counts each time.
fn convert(value: &Value<'_>, depth: usize, size: &mut usize) -> Result<Node, Diagnostic> {
    let kind = value.kind();
    *size += bounds::value_weight(depth) + if let ValueKind::String(text) = &kind { text.len() } else { 0 };
    if *size > bounds::MAX_BYTES {
        return Err(bounds::too_large());
    }
    let value = match kind {
        ValueKind::Null => manifest::Value::Null,
        ValueKind::Bool(flag) => manifest::Value::Bool(flag),
        ValueKind::Number(n) => {
            manifest::Value::Number(Number::Float(n).as_i64().map_or(Number::Float(n), Number::Int))
        }
        ValueKind::String(text) => manifest::Value::String(text.into()),
        ValueKind::Function => {
            let problem = Diagnostic::error("a function cannot be part of the result");
            return Err(problem.hint("call it, or hide its field by writing `::` for `:`"));
        }
        _ if depth == MAX_DEPTH => {
            return Err(Diagnostic::error(format!("the result is nested more than {MAX_DEPTH} levels deep")));
        }
        ValueKind::Array(items) => {
            manifest::Value::List(items.iter().map(|item| convert(item, depth + 1, size)).collect::<Result<_, _>>()?)
        }
        ValueKind::Object(fields) => {
            let entries = fields.iter().map(|(name, field)| {
                *size += name.value().len();
                let node = convert(field, depth + 1, size).map_err(|problem| within(name.value(), problem))?;
                Ok((name.value(), node))
            });
            manifest::Value::Map(entries.collect::<Result<_, Diagnostic>>()?)
        }
    };
    Ok(Node::new(value, None))
}

/// Names the innermost fields around a problem.
fn within(field: &str, problem: Diagnostic) -> Diagnostic {
    if problem.notes.len() < 5 { problem.note(format!("in the field `{field}`")) } else { problem }
}

pub(super) fn to_value<'p>(node: &Node, program: &mut Program<'p>) -> Value<'p> {
    match &node.value {
        manifest::Value::Null => Value::null(),
        manifest::Value::Bool(flag) => Value::bool(*flag),
        manifest::Value::Number(number) => Value::number(number.as_f64()),
        manifest::Value::String(text) => Value::string(text),
        manifest::Value::List(items) => {
            let items: Vec<_> = items.iter().map(|item| to_value(item, program)).collect();
            program.make_array(&items)
        }
        manifest::Value::Map(map) => {
            let fields: Vec<_> =
                map.iter().map(|(key, node)| (program.intern_str(key), to_value(node, program))).collect();
            program.make_object(&fields)
        }
    }
}

pub(super) fn to_thunk<'p>(node: &Node, program: &mut Program<'p>) -> Thunk<'p> {
    let value = to_value(node, program);
    program.value_to_thunk(&value)
}
