//! Applies one entry of `x-kubernetes-validations` to a value.

use windlass_manifest::{FieldPath, Node, Segment};

use crate::Validator;
use crate::cel::{Budget, Evaluator, Stop, Value};
use crate::schema::Schema;

pub(crate) struct Subject<'a> {
    pub node: &'a Node,
    /// What the value was before the update, if it has a former self.
    pub old: Option<&'a Node>,
    pub schema: Schema<'a>,
    pub is_unchanged: bool,
}

pub(crate) enum Outcome {
    Passed,
    Undecided,
    /// The rule is false. `field` leads from the value to the field that the rule blames.
    Broken {
        field: FieldPath,
        message: String,
    },
    /// The rule ends in an error, which the server does not ratchet.
    Failed(String),
}

pub(crate) fn apply(rule: &Node, subject: &Subject, validator: &mut Validator, budget: &mut Budget) -> Outcome {
    let source = rule.str_at(&["rule"]).unwrap_or_default();
    let Some(program) = validator.programs.get(source) else { return Outcome::Undecided };
    let is_old_optional = rule.get("optionalOldSelf").and_then(Node::as_bool) == Some(true);
    let is_transition = program.references().has_variable("oldSelf");
    if is_transition && subject.old.is_none() && !is_old_optional {
        return Outcome::Passed;
    }

    let mut evaluator = Evaluator::new(&mut validator.patterns, budget);
    evaluator.bind("self", subject.node, subject.schema, |value| value);
    match subject.old.filter(|_| is_transition) {
        Some(old) if is_old_optional => evaluator.bind("oldSelf", old, subject.schema, Value::some),
        Some(old) => evaluator.bind("oldSelf", old, subject.schema, |value| value),
        None if is_old_optional => evaluator.define("oldSelf", Ok(Value::Optional(None))),
        None => {}
    }
    let on_one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let stated = rule.str_at(&["message"]).map(on_one_line).filter(|message| !message.is_empty());
    match evaluator.evaluate(&program) {
        Ok(Value::Bool(true)) => Outcome::Passed,
        Err(Stop::Error(why)) => {
            let rule = stated.unwrap_or_else(|| on_one_line(source));
            Outcome::Failed(format!("a rule of its CRD fails, as {why}: {rule}"))
        }
        Ok(Value::Bool(false)) if subject.is_unchanged && !is_transition => {
            // The server may not see that a resource is unchanged, since no schema describes its metadata.
            if subject.schema.is_resource() { Outcome::Undecided } else { Outcome::Passed }
        }
        Ok(Value::Bool(false)) => {
            let expression = rule.str_at(&["messageExpression"]).and_then(|source| validator.programs.get(source));
            let computed = expression.and_then(|expression| evaluator.message(&expression));
            let message = computed.map(|text| on_one_line(&text)).or(stated);
            Outcome::Broken {
                field: field_path(rule.str_at(&["fieldPath"]).unwrap_or_default()),
                message: message.unwrap_or_else(|| format!("breaks the rule {}", on_one_line(source))),
            }
        }
        _ => Outcome::Undecided,
    }
}

/// Reads a path such as `.limits['example.com/gpu']`.
fn field_path(mut rest: &str) -> FieldPath {
    let mut path = FieldPath::default();
    loop {
        let (name, tail) = if let Some(quoted) = rest.strip_prefix("['").and_then(|rest| rest.split_once("']")) {
            quoted
        } else if let Some(rest) = rest.strip_prefix('.') {
            rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))
        } else {
            return path;
        };
        path.0.push(Segment::Field(name.into()));
        rest = tail;
    }
}
