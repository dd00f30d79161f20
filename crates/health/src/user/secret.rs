//! Keeps a Secret's values out of a rule's message.
//!
//! A rule can encode or cut a value in any way, so no search of the message would find it. Instead the rule is run
//! again on a copy without the values, and the message is taken from that run.

use windlass_manifest::{Node, Object};

use super::Rule;
use crate::health::Health;

const HIDDEN: &str = "***";

pub(super) fn judge(rule: &Rule, secret: &Object) -> Option<Health> {
    let verdict = rule.judge(secret)?;
    let message = match rule.judge(&without_values(secret)) {
        Some(blind) if blind.status == verdict.status && blind.basis == verdict.basis => blind.message,
        _ if verdict.message.is_empty() => String::new(),
        _ => {
            let place = rule.check.main_code()?.place(None);
            format!("the message of the rule at {place} is hidden, since it depends on the Secret's values")
        }
    };
    Some(Health { message, ..verdict })
}

fn without_values(secret: &Object) -> Object {
    let mut copy = secret.clone();
    // Tools keep whole copies of a Secret in its annotations, as kubectl does of what it last applied.
    for path in [&["data"][..], &["stringData"], &["metadata", "annotations"]] {
        let Some(field) = copy.at_mut(path) else { continue };
        let Some(values) = field.as_map_mut() else {
            *field = Node::default();
            continue;
        };
        for (_, value) in values.iter_mut() {
            *value = HIDDEN.into();
        }
    }
    copy
}
