//! Makes an expression pay for the values that it builds.
//!
//! The interpreter counts only iterations, and a few of those can double a string or a list until memory runs out. So
//! each value that may be copied is passed through a function that spends its size from the budget, and a function
//! whose cost is the product of two sizes spends that before it runs.

use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::ENVIRONMENT;
use crate::user::limits;

/// No expression can spell a name with `@`.
const METER: &str = "@meter";
const DEEPEST: usize = 200;
/// Roughly the bytes that a value takes apart from its content.
const STEPS_PER_VALUE: usize = 32;
/// The methods that can cost far more than the size of their operands. Each has a stand-in with `@` before its name.
const COSTLY_METHODS: [&str; 6] = ["replace", "join", "split", "indexOf", "lastIndexOf", "matches"];
/// The functions of the `sets` library, which compare each item of one list with each of another.
const SET_FUNCTIONS: [&str; 3] = ["sets.contains", "sets.equivalent", "sets.intersects"];
const MOST_OPERANDS: usize = 4;

type Operands<'b, 'v> = Vec<CowVal<'b, 'v>>;

/// Why an expression cannot be run.
pub(super) struct Refusal {
    /// The id of the node at fault.
    pub node: u64,
    pub reason: String,
}

/// Adds the functions that [`install`] puts into an expression.
pub(super) fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(METER, METER, vec![DYN_TYPE], pay_for_copy)?;
    for function in COSTLY_METHODS.into_iter().chain(SET_FUNCTIONS) {
        let name = stand_in(function);
        for count in 1..=MOST_OPERANDS {
            let signature: Vec<_> = (0..count).map(|_| DYN_TYPE).collect();
            let id = format!("{name}/{count}");
            environment.add_overload_with(&name, &id, signature, move |operands| pay_and_call(function, operands))?;
        }
    }
    Ok(())
}

/// Puts the meters into an expression, and refuses one that calls a function which does not exist.
pub(super) fn install(expression: &mut IdedExpr, environment: &Env) -> Result<(), Refusal> {
    visit(expression, environment, 0)
}

fn visit(node: &mut IdedExpr, environment: &Env, depth: usize) -> Result<(), Refusal> {
    let refuse = |reason: String| Err(Refusal { node: node.id, reason });
    if depth > DEEPEST {
        return refuse(format!("is nested more than {DEEPEST} deep"));
    }
    let mut children: Vec<&mut IdedExpr> = Vec::new();
    let mut copies_children = true;
    match &mut node.expr {
        Expr::Literal(_) | Expr::Ident(_) => {}
        Expr::Unspecified | Expr::Struct(_) => return refuse("builds a message, and there are no such types".into()),
        Expr::Select(select) => {
            copies_children = false;
            children.push(&mut select.operand);
        }
        Expr::List(list) => children.extend(&mut list.elements),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    children.extend([&mut entry.key, &mut entry.value]);
                }
            }
        }
        Expr::Comprehension(fold) => {
            copies_children = false;
            children.extend([&mut fold.iter_range, &mut fold.accu_init, &mut fold.loop_cond]);
            children.extend([&mut fold.loop_step, &mut fold.result]);
        }
        Expr::Call(call) => {
            join_qualified_name(call, environment);
            let name = call.func_name.trim_start_matches('.');
            let is_operator = !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '_');
            if !is_operator && environment.function(name).is_none() {
                return refuse(match use_of_macro(name) {
                    Some(example) => {
                        format!("calls `{name}` with the wrong arguments; it is written as in `{example}`")
                    }
                    None => format!("calls `{name}`, and there is no such function"),
                });
            }
            copies_children = name == operators::ADD || !(is_operator || name == "size");
            if COSTLY_METHODS.contains(&name) || SET_FUNCTIONS.contains(&name) {
                call.func_name = stand_in(name);
                call.args.splice(..0, call.target.take().map(|target| *target));
            }
            children.extend(call.target.as_deref_mut());
            children.extend(&mut call.args);
        }
    }
    for child in children {
        visit(child, environment, depth + 1)?;
        if copies_children {
            put_behind_meter(child);
        }
    }
    Ok(())
}

/// An example of a macro. The parser takes one with other arguments for a function.
fn use_of_macro(name: &str) -> Option<String> {
    match name {
        "all" | "exists" | "exists_one" | "existsOne" | "filter" => Some(format!("list.{name}(x, x > 0)")),
        "map" => Some("list.map(x, x.name)".into()),
        "optMap" | "optFlatMap" => Some(format!("optional.{name}(x, x.name)")),
        "has" => Some("has(status.phase)".into()),
        _ => None,
    }
}

/// Turns what is parsed as a method of the variable `sets` into a call of `sets.contains`, and the like.
fn join_qualified_name(call: &mut CallExpr, environment: &Env) {
    let Some(Expr::Ident(library)) = call.target.as_ref().map(|target| &target.expr) else { return };
    let name = format!("{}.{}", library.trim_start_matches('.'), call.func_name);
    if environment.function(&name).is_some() {
        call.func_name = name;
        call.target = None;
    }
}

fn put_behind_meter(node: &mut IdedExpr) {
    // The items of a list pay for themselves, and the interpreter adds to a macro's accumulator in place.
    let is_paid_for = match &node.expr {
        Expr::List(_) | Expr::Map(_) => true,
        Expr::Ident(name) => name.starts_with('@'),
        _ => false,
    };
    if !is_paid_for {
        let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
        node.expr = Expr::Call(CallExpr { func_name: METER.into(), target: None, args: vec![inner] });
    }
}

fn stand_in(function: &str) -> String {
    format!("@{}", function.replace('.', "_"))
}

fn pay_for_copy<'b, 'v>(mut operands: Operands<'b, 'v>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = operands.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    pay(size_of(&*value))?;
    Ok(value)
}

fn pay_and_call<'b, 'v>(function: &str, operands: Operands<'b, 'v>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    pay(cost_of(function, &operands))?;
    let declared = ENVIRONMENT.as_ref().ok().and_then(|environment| environment.function(function));
    let is_method = COSTLY_METHODS.contains(&function);
    if let Some(overload) = declared.and_then(|declared| declared.find_overload(is_method, &operands)) {
        return overload(operands);
    }
    let types = operands.iter().map(|operand| operand.get_type().name().to_owned()).collect();
    Err(ExecutionError::no_such_overload(function, types))
}

fn pay(steps: usize) -> Result<(), ExecutionError> {
    limits::spend(steps).map_err(|_| ExecutionError::Interrupted)
}

/// What a costly function takes beyond reading its operands.
fn cost_of(function: &str, operands: &[CowVal<'_, '_>]) -> usize {
    let text = |index: usize| {
        let string = operands.get(index).and_then(|operand| operand.downcast_ref::<CelString>());
        string.map_or("", |string| string.inner())
    };
    let items = |index: usize| {
        let list = operands.get(index).and_then(|operand| operand.downcast_ref::<CelList>());
        list.map_or(0, |list| list.inner().len())
    };
    match function {
        "replace" => text(0).matches(text(1)).count().saturating_mul(text(2).len()),
        "split" => text(0).matches(text(1)).count().saturating_mul(STEPS_PER_VALUE),
        "join" => items(0).saturating_mul(text(1).len()),
        "indexOf" | "lastIndexOf" | "matches" => text(0).len().saturating_mul(text(1).len()),
        _ => items(0).saturating_mul(items(1)),
    }
}

fn size_of(value: &dyn Val) -> usize {
    let content = if let Some(string) = value.downcast_ref::<CelString>() {
        string.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size_of(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size_of(key.inner()) + size_of(item.as_ref())).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, size_of)
    } else {
        0
    };
    STEPS_PER_VALUE + content
}
