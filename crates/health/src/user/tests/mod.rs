mod cel;
mod choice;
mod confinement;
mod lua;
mod patterns;

use serde_json::{Value, json};
use windlass_manifest::{Diagnostic, Object};

use crate::{Check, Code, Expressions, Health, HealthRules, Rule};

/// Code that starts on line 10 of `rules.yaml`.
fn code(text: &str) -> Code {
    Code { text: text.into(), file: "rules.yaml".into(), line: 10, is_folded: false }
}

fn script(text: &str) -> Check {
    Check::Lua(code(text))
}

fn current(text: &str) -> Check {
    Check::Cel(Expressions { in_progress: None, failed: None, current: code(text) })
}

fn for_everything(check: Check) -> Result<HealthRules, Diagnostic> {
    Ok(vec![Rule::new("*".into(), check)?].into())
}

/// A custom object at its second generation.
fn database(status: Value) -> Object {
    let metadata = json!({"name": "main", "generation": 2});
    json!({"apiVersion": "db.test/v1", "kind": "Database", "metadata": metadata, "status": status}).into()
}

#[track_caller]
fn judge(check: Check, status: Value) -> Health {
    for_everything(check).unwrap().assess(&database(status))
}

fn shown(health: &Health) -> String {
    format!("{} {}", health.status, health.message).trim_end().to_owned()
}
