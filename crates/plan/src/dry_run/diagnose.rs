//! Tells the user of a [`Rejection`] without repeating a secret.

use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, Node, ObjectId, Segment};

use crate::data::claims::is_stateful_set;
use crate::dry_run::rejection::{Cause, Rejection, without_dumps};
use crate::dry_run::size::HOW_TO_SHRINK;
use crate::input::kinds::is_secret;
use crate::output::secrets::Redactor;
use crate::output::step::{Payload, Step};

const MOST_NAMED: usize = 5;
pub(super) const HOW_TO_REPLACE: &str =
    "undo the change, or pass --replace-immutable to delete the object and create it again";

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
            shorten(&redactor.redact(&without_dumps(&self.message)))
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
            errors.push(if self.is_about_volume_expansion() {
                error.hint("undo the change of size, or set allowVolumeExpansion on the claim's StorageClass")
            } else if self.is_too_large() {
                error.hint(HOW_TO_SHRINK)
            } else {
                error
            });
        }
        errors.into_iter().map(|error| error.of_kind(self.error_kind())).collect()
    }
}

fn diagnose_cause(cause: &Cause, step: &Step, redactor: &Redactor) -> Diagnostic {
    let why = if !is_secret(&step.id) {
        shorten(&redactor.redact(&cause.explanation()))
    } else if cause.is_immutable() {
        "is immutable".into()
    } else {
        cause.reason.clone()
    };
    let changed = changes_behind(cause, step);
    let position = step.body().and_then(|body| match changed.first() {
        Some(path) => path.position_in(body),
        None => server_path(&cause.field, body).position_in(body),
    });
    let mut error =
        Diagnostic::error(format!("{}: {}: {why}", step.id, redactor.redact_key(&cause.field))).at(position);
    if !changed.is_empty() {
        let names: Vec<_> = changed.iter().take(MOST_NAMED).map(|path| redactor.redact_path(path)).collect();
        let more = changed.len() - names.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        error = error.note(format!("the manifest changes {}{more}", names.join(", ")));
    }
    if cause.is_already_allocated() {
        error.hint("choose another; if a Service that is to be pruned holds it, remove that in an apply of its own")
    } else if cause.is_immutable() && step.live.as_ref().is_some_and(is_stateful_set) {
        error.hint("undo the change, or pass --replace-immutable to create it again around its pods and claims")
    } else if cause.is_immutable() && step.live.is_some() {
        error.hint(HOW_TO_REPLACE)
    } else {
        error
    }
}

/// The changes within an immutable field, where the server only dumps that field or lists what else may change.
fn changes_behind<'a>(cause: &Cause, step: &'a Step) -> Vec<&'a FieldPath> {
    let mutable = cause.mutable_fields();
    let is_vague = cause.explanation() != cause.message || !mutable.is_empty();
    let Some(live) = step.live.as_ref().filter(|_| cause.is_immutable() && is_vague) else { return Vec::new() };
    let field = server_path(&cause.field, live);
    let is_meant = |path: &FieldPath| {
        let names = path.0.iter().filter_map(|segment| match segment {
            Segment::Field(name) => Some(name.as_str()),
            _ => None,
        });
        let names: Vec<_> = names.skip(1).collect();
        let is_within = match cause.field.as_str() {
            // The source of a volume has no field of its own. It is `csi`, `nfs` or another such map.
            "spec.persistentvolumesource" => {
                path.starts_with(&["spec"]) && names.len() > 1 && !["capacity", "claimRef"].contains(&names[0])
            }
            _ => path.0.starts_with(&field.0) && *path != field,
        };
        is_within && !mutable.iter().any(|fields| names.iter().copied().take(fields.len()).eq(fields))
    };
    let mut changes: Vec<_> = step.changes.iter().map(|it| &it.change).filter(|it| is_meant(&it.path)).collect();
    // The local merge knows no defaults, so it takes those inside an atomic value for removals.
    if changes.iter().any(|change| change.new.is_some()) {
        changes.retain(|change| change.new.is_some());
    }
    changes.into_iter().map(|change| &change.path).collect()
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

/// Cuts the middle out of a long message. The server may quote a long value there, and the reason stands at the ends.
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
