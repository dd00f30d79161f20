//! Tells the user of a [`Rejection`] without repeating a secret.

use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, Node, ObjectId, Segment};

use crate::data::claims::is_stateful_set;
use crate::dry_run::rejection::{Cause, Rejection};
use crate::input::kinds::is_secret;
use crate::output::secrets::Redactor;
use crate::output::step::{Payload, Step};

impl Rejection {
    /// One line that is safe to print. The server echoes values, so for a Secret only the reason is given.
    pub fn summary(&self, id: &ObjectId, redactor: &Redactor) -> String {
        if let Some(right) = self.missing_right() {
            right.into()
        } else if is_secret(id) && !self.is_unanswered() {
            let reason = match (self.denier(), self.uncalled_webhook()) {
                (Some(denier), _) => format!("{denier} has denied it"),
                (_, Some(webhook)) => format!("the webhook {webhook} could not be called"),
                _ if self.reason.is_empty() => "Rejected".into(),
                _ => self.reason.clone(),
            };
            format!("{reason} (HTTP {}; the server's words are withheld, as they may quote the Secret)", self.code)
        } else {
            shorten(&redactor.redact(&self.message))
        }
    }

    /// One diagnostic for each field at fault, at the line where it was written.
    pub fn diagnose(&self, step: &Step, redactor: &Redactor) -> Vec<Diagnostic> {
        let id = &step.id;
        if let Some(right) = self.missing_right() {
            let error = Diagnostic::error(format!("missing permission for {id}: {right}")).at(step.position());
            return vec![error.hint("grant it, or use other credentials")];
        }
        if self.may_be_about_schema()
            && let Some(payload) = &step.payload
        {
            // The server names only the first field that its schema lacks, and not what was meant.
            let errors = schema_errors(id, payload);
            if !errors.is_empty() {
                return errors;
            }
        }
        let causes = self.causes.iter().filter(|cause| !cause.field.is_empty());
        let mut errors: Vec<_> = causes.map(|cause| diagnose_cause(cause, step, redactor)).collect();
        if errors.is_empty() {
            let error = Diagnostic::error(format!("{id}: {}", self.summary(id, redactor))).at(step.position());
            let hint = "undo the change of size, or set allowVolumeExpansion on the claim's StorageClass";
            errors.push(if self.is_about_volume_expansion() { error.hint(hint) } else { error });
        }
        errors.into_iter().map(|error| error.of_kind(self.error_kind())).collect()
    }
}

fn diagnose_cause(cause: &Cause, step: &Step, redactor: &Redactor) -> Diagnostic {
    let why = if !is_secret(&step.id) {
        shorten(&redactor.redact(&cause.message))
    } else if cause.is_immutable() {
        "is immutable".into()
    } else {
        cause.reason.clone()
    };
    let position = step.body().and_then(|body| server_path(&cause.field, body).position_in(body));
    let error = Diagnostic::error(format!("{}: {}: {why}", step.id, cause.field)).at(position);
    if cause.is_already_allocated() {
        error.hint("choose another; if a Service that is to be pruned holds it, remove that in an apply of its own")
    } else if cause.is_immutable() && step.live.as_ref().is_some_and(is_stateful_set) {
        error.hint("undo the change, or pass --replace-immutable to create it again around its pods and claims")
    } else if cause.is_immutable() && step.live.is_some() {
        error.hint("undo the change, or pass --replace-immutable to delete the object and create it again")
    } else {
        error
    }
}

/// The unknown fields and wrong types in what a step sends.
pub(crate) fn schema_errors(id: &ObjectId, payload: &Payload) -> Vec<Diagnostic> {
    let problems = windlass_merge::validate(&payload.body, &payload.schema);
    let errors = problems.into_iter().map(|problem| problem.into_error(id, &payload.body));
    let way_past = "--validate=false leaves such fields out, as does `validate: false` for an app of a project";
    errors.map(|error| if error.kind == ErrorKind::UnknownField { error.note(way_past) } else { error }).collect()
}

/// Reads the server's `spec.containers[0].resources.limits[cpu]`, as far as `object` has such fields.
fn server_path(field: &str, object: &Node) -> FieldPath {
    let mut path = FieldPath::default();
    let mut rest = field.trim_start_matches('.');
    while !rest.is_empty()
        && let Some(node) = path.find(object)
    {
        let (name, tail) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        path.0.push(match name.parse() {
            Ok(index) if node.as_list().is_some() => Segment::Index(index),
            _ => Segment::Field(name.into()),
        });
        rest = tail.trim_start_matches('.');
    }
    path
}

/// Cuts the middle out of a long message. The server may dump a whole struct there, and the reason stands at the ends.
fn shorten(message: &str) -> String {
    const HEAD: usize = 160;
    const TAIL: usize = 320;
    let characters: Vec<char> = message.trim().chars().collect();
    if characters.len() <= HEAD + TAIL {
        return characters.into_iter().collect();
    }
    let text = |part: &[char]| part.iter().collect::<String>();
    format!("{} [...] {}", text(&characters[..HEAD]), text(&characters[characters.len() - TAIL..]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn server_paths_lead_to_fields() {
        let object: Node = json!({"spec": {"ports": [{"port": 1}, {"port": 2}], "data": {"a.b": 3, "0": 4}}}).into();
        for (field, want) in [("spec.ports[1].port", 2), (".spec.data[a.b]", 3), ("spec.data[0]", 4)] {
            assert_eq!(server_path(field, &object).find(&object).and_then(Node::as_i64), Some(want), "{field}");
        }
        assert_eq!(server_path("spec.gone[[.x", &object).to_string(), "spec.gone");
    }
}
