//! Why a request failed, and how to tell the user without repeating a secret.

use std::sync::LazyLock;

use regex::Regex;
use windlass_manifest::{Diagnostic, FieldPath, Node, ObjectId, Segment};

use crate::kinds::is_secret;
use crate::plan::Subject;
use crate::{Redactor, Step};

/// The server's Status, or a failure to reach it (code 0). Its texts may quote secret values.
#[derive(Clone, Debug, Default)]
pub struct Rejection {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub causes: Vec<Cause>,
    /// An earlier attempt went unanswered and may have happened, so this may be the request's conflict with itself.
    pub is_repeat: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

const ALLOCATED: &str = "already allocated";
const IMMUTABLE: [&str; 10] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "cannot be changed",
    "can't be changed",
    "cannot be updated",
    "cannot be modified",
    "updates to",
    "may not be updated",
];

static MISSING_RIGHT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"User ".*" cannot \S+ resource "[^"]*" in API group "[^"]*"( in the namespace "[^"]*")?"#).ok()
});

impl Rejection {
    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    /// The authorizer's refusal, as opposed to that of a quota or a policy, which has the same code.
    pub fn missing_right(&self) -> Option<&str> {
        (self.code == 403).then(|| Some(MISSING_RIGHT.as_ref()?.find(&self.message)?.as_str())).flatten()
    }

    /// A JSON patch whose `test` did not hold. The server gives no details of that, unlike of an invalid result.
    pub fn is_failed_guard(&self) -> bool {
        self.code == 422 && self.causes.is_empty() && !self.is_from_policy()
    }

    /// All that is wrong is that some of these node ports or addresses are taken.
    pub(crate) fn is_only_about(&self, allocations: &[String]) -> bool {
        let names_one = |cause: &Cause| {
            let mut words = cause.message.split([' ', '"']).map(|word| word.trim_end_matches(':'));
            cause.message.contains(ALLOCATED) && words.any(|word| allocations.iter().any(|it| it == word))
        };
        !self.causes.is_empty() && self.causes.iter().all(names_one)
    }

    pub(crate) fn is_escalation(&self) -> bool {
        self.code == 403 && self.message.contains("attempting to grant RBAC permissions")
    }

    pub(crate) fn is_from_policy(&self) -> bool {
        self.message.contains("AdmissionPolicy") || self.message.contains("admission webhook")
    }

    /// The object is wrong in itself, wherever and whenever it is sent.
    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 413 | 422) && !self.is_from_policy()
    }

    /// The fields that an update may not change.
    pub(crate) fn immutable_fields(&self) -> Vec<&str> {
        let is_immutable = |cause: &&Cause| {
            let text = cause.message.to_lowercase();
            IMMUTABLE.iter().any(|phrase| text.contains(phrase))
        };
        self.causes.iter().filter(is_immutable).map(|cause| cause.field.as_str()).collect()
    }

    /// One line that is safe to print. The server echoes values, so of a Secret only the reason is given.
    pub fn summary(&self, id: &ObjectId, redactor: &Redactor) -> String {
        if let Some(right) = self.missing_right() {
            right.into()
        } else if is_secret(id) && self.code != 0 {
            let reason = if self.reason.is_empty() { "Rejected" } else { &self.reason };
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
        if let Some(subject) = step.subject.as_ref().filter(|_| self.is_invalid() || self.code == 500) {
            // The server names only the first field that its schema lacks, and not what was meant.
            let problems = schema_errors(id, subject);
            if !problems.is_empty() {
                return problems;
            }
        }
        let causes = self.causes.iter().filter(|cause| !cause.field.is_empty());
        let by_field: Vec<_> = causes.map(|cause| diagnose_cause(cause, step, redactor)).collect();
        if by_field.is_empty() {
            return vec![Diagnostic::error(format!("{id}: {}", self.summary(id, redactor))).at(step.position())];
        }
        by_field
    }
}

fn diagnose_cause(cause: &Cause, step: &Step, redactor: &Redactor) -> Diagnostic {
    let is_immutable = IMMUTABLE.iter().any(|phrase| cause.message.to_lowercase().contains(phrase));
    let why = match (is_secret(&step.id), is_immutable) {
        (true, true) => "is immutable".into(),
        (true, false) => cause.reason.clone(),
        (false, _) => shorten(&redactor.redact(&cause.message)),
    };
    let body = step.subject.as_ref().map(|subject| &subject.body.0);
    let error = Diagnostic::error(format!("{}: {}: {why}", step.id, cause.field))
        .at(body.and_then(|body| server_path(&cause.field, body).position_in(body)));
    if cause.message.contains(ALLOCATED) {
        return error
            .hint("choose another; if a Service that is to be pruned holds it, remove that in an apply of its own");
    }
    if is_immutable && step.live.is_some() {
        return error.hint("undo the change, or pass --replace-immutable to delete the object and create it again");
    }
    error
}

pub(crate) fn schema_errors(id: &ObjectId, subject: &Subject) -> Vec<Diagnostic> {
    let problems = windlass_merge::validate(&subject.body, &subject.schema);
    problems.into_iter().map(|problem| locate(problem, id, &subject.body, Diagnostic::error)).collect()
}

pub(crate) fn locate(
    problem: windlass_merge::Problem,
    id: &ObjectId,
    object: &Node,
    new: fn(String) -> Diagnostic,
) -> Diagnostic {
    let diagnostic = new(format!("{id}: {}: {}", problem.path, problem.message)).at(problem.path.position_in(object));
    Diagnostic { hint: problem.hint, ..diagnostic }
}

/// Reads the server's `spec.containers[0].resources.limits[cpu]`, as far as `object` has such fields.
fn server_path(field: &str, object: &Node) -> FieldPath {
    let (mut path, mut rest) = (FieldPath::default(), field.trim_start_matches('.'));
    while let Some(node) = path.find(object).filter(|_| !rest.is_empty()) {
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

/// The server may dump a whole struct into the middle of a message; the reason stands at its ends.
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
