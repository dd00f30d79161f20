//! Why a request failed.
//!
//! Invariant: the wording of a rejection is read here and nowhere else. Other code asks a [`Rejection`] by name.

use std::sync::LazyLock;

use regex::Regex;
use windlass_manifest::{ErrorKind, FieldPath, ObjectId};

/// The reason that the engine gives to a request for a kind that discovery does not list.
pub const KIND_NOT_SERVED: &str = "KindNotServed";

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

/// One of the faults that a Status lists, usually of one field.
#[derive(Clone, Debug, Default)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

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

/// What server-side apply and mutating admission policies say of an object that does not fit its schema.
const SCHEMA_MISMATCH: [&str; 8] = [
    "failed to create typed patch object",
    "failed to create typed live object",
    "failed to convert new typed object",
    "failed to convert live obj to typed",
    "failed to convert last applied to typed",
    "failed to convert original object to typed object",
    "failed to convert patch object to typed object",
    "failed to convert typed object to object",
];

static MISSING_RIGHT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"User ".*" cannot \S+ resource "[^"]*" in API group "[^"]*"( in the namespace "[^"]*")?"#).ok()
});

static DENYING_POLICY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)' denied request").ok());

static DENYING_WEBHOOK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"admission webhook "([^"]+)" denied"#).ok());

static UNCALLED_WEBHOOK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"failed calling webhook "([^"]+)""#).ok());

/// The figures for Secrets in a quota's rejection. A quota may count them as `secrets` and as `count/secrets`.
static SECRETS_QUOTA: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"exceeded quota: .*requested: \S*secrets=(\d+).*used: \S*secrets=(\d+)(k?).*limited: \S*secrets=(\d+)(k?)",
    )
    .ok()
});

/// How the server introduces the value that it rejects.
static VALUE_LABEL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(Invalid|Unsupported|Duplicate) value: ").ok());

/// How a value begins that is no string, number or boolean: in JSON, or before Kubernetes 1.34 in Go's syntax.
static DUMP: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^([\[{(&]|null\b|map\[|\w+\.\w+[{(])").ok());

/// A diff of two Go values, which ends a cause. Before Kubernetes 1.34, its lines may begin with spaces that do not break.
static DIFF: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\n(@@ -.*|[ \x{a0}]{2}&?\w+\.\w+[{(])\n([-+@ \x{a0}].*\n)+").ok());

/// Whether the words of the server, or of a CRD's rule, say that a field may not change in an update.
pub(super) fn says_immutable(message: &str) -> bool {
    let text = message.to_lowercase();
    IMMUTABLE.iter().any(|phrase| text.contains(phrase))
}

/// Takes the diffs out of a message, and each struct, map or list with its label.
pub(super) fn without_dumps(message: &str) -> String {
    let (Some(label), Some(dump), Some(diff)) = (VALUE_LABEL.as_ref(), DUMP.as_ref(), DIFF.as_ref()) else {
        return message.into();
    };
    let message = diff.replace_all(message, "");
    let mut text = String::new();
    let mut rest = &*message;
    while let Some(found) = label.find(rest) {
        let value = &rest[found.end()..];
        text += &rest[..found.start()];
        rest = match dump.is_match(value).then(|| &value[length_of_value(value)..]) {
            None => {
                text += found.as_str();
                value
            }
            Some(tail) if found.as_str().starts_with("Invalid") && tail.starts_with(": ") => &tail[2..],
            Some(tail) => {
                text += found.as_str().trim_end_matches([':', ' ']);
                tail
            }
        };
    }
    text + rest
}

/// The bytes of the value with which `text` begins.
fn length_of_value(text: &str) -> usize {
    let mut depth = 0usize;
    let mut is_quoted = false;
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' if is_quoted => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b':' | b',' | b']' if depth == 0 => return offset,
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    text.len()
}

impl Cause {
    /// Whether the field may not change in an update.
    pub(crate) fn is_immutable(&self) -> bool {
        says_immutable(&self.explanation())
    }

    /// The message, without the values that the server dumps into it.
    pub(crate) fn explanation(&self) -> String {
        without_dumps(&self.message)
    }

    /// The fields under `spec` that the message names as the only ones which may change.
    pub(crate) fn mutable_fields(&self) -> Vec<Vec<String>> {
        let text = self.explanation().replace("[*]", "");
        let Some((_, list)) = text.split_once(" other than ").or(text.split_once(" except ")) else {
            return Vec::new();
        };
        let words = list.split(|c: char| !c.is_alphanumeric() && c != '.').filter(|word| !word.is_empty());
        words.map(|word| word.trim_start_matches("spec.").split('.').map(String::from).collect()).collect()
    }

    /// Whether a node port or an address is taken.
    pub(crate) fn is_already_allocated(&self) -> bool {
        self.message.contains("already allocated")
    }

    fn names_one_of(&self, values: &[String]) -> bool {
        let mut words = self.message.split([' ', '"']).map(|word| word.trim_end_matches(':'));
        words.any(|word| values.iter().any(|value| value == word))
    }
}

impl Rejection {
    /// A rejection that a controller has met, and quotes in a status.
    pub(crate) fn quoted(message: &str) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// What the server would say if it refused to change these fields, rather than keeping them without a word.
    pub(crate) fn of_immutable(fields: &[FieldPath]) -> Self {
        let message = String::from("is immutable: the server would keep its present value");
        let cause = |field: &FieldPath| Cause {
            reason: "FieldValueInvalid".into(),
            field: field.to_string(),
            message: message.clone(),
        };
        let causes = fields.iter().map(cause).collect();
        Self { code: 422, reason: "Invalid".into(), message, causes, is_repeat: false }
    }

    fn says(&self, phrase: &str) -> bool {
        self.message.contains(phrase)
    }

    /// The kind that a diagnostic made from this rejection has.
    pub fn error_kind(&self) -> ErrorKind {
        if self.reason == KIND_NOT_SERVED {
            ErrorKind::KindNotServed
        } else if self.is_failed_admission_call() {
            ErrorKind::WebhookUnavailable
        } else {
            ErrorKind::Other
        }
    }

    /// Whether the server was not reached, or gave no answer.
    pub(crate) fn is_unanswered(&self) -> bool {
        self.code == 0
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether this is a 404 that names the object. Any other is about its version, and the object may well be there.
    pub fn is_missing_object(&self, name: &str) -> bool {
        self.is_not_found() && self.message.ends_with(&format!("\"{name}\" not found"))
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason == "AlreadyExists"
    }

    /// Whether an apply carried a UID that is not the live object's.
    pub fn is_uid_mismatch(&self) -> bool {
        self.says("uid mismatch") || self.causes.iter().any(|cause| cause.field == "metadata.uid")
    }

    /// Whether a delete found an object with another UID than its precondition names.
    pub fn is_failed_uid_precondition(&self) -> bool {
        self.code == 409 && (self.says("UID in precondition: ") || self.says("the UID in the precondition ("))
    }

    /// Whether this is a 500 that a retry will not cure: the manifest does not fit its schema or is too large, or a
    /// webhook is down or has refused it.
    pub fn is_permanent_server_error(&self) -> bool {
        let is_from_webhook = self.is_failed_webhook_call() || self.says("admission webhook \"");
        self.code == 500 && (self.is_schema_mismatch() || self.is_too_large() || is_from_webhook)
    }

    /// Whether the API server or etcd does not take a request of this size.
    pub(crate) fn is_too_large(&self) -> bool {
        self.code == 413 || self.says("etcdserver: request is too large") || self.says("send message larger than max")
    }

    /// Whether the server's own validation has found fault with some of the object's fields.
    pub(crate) fn is_about_values(&self) -> bool {
        self.is_failed_validation() && !self.causes.is_empty()
    }

    /// Whether a server that has given this rejection cannot give the `later` one, until its schema changes.
    pub(crate) fn rules_out(&self, later: &Self) -> bool {
        let is_known = |cause: &Cause| self.causes.iter().any(|known| known.field == cause.field);
        if self.reason == KIND_NOT_SERVED {
            return later.is_invalid();
        }
        let is_about_others = self.is_about_values() && !later.causes.iter().any(is_known);
        later.is_about_values() && (self.is_schema_mismatch() || is_about_others)
    }

    fn is_schema_mismatch(&self) -> bool {
        SCHEMA_MISMATCH.iter().any(|phrase| self.says(phrase))
    }

    /// The authorizer's refusal, as opposed to that of a quota or a policy, which has the same code.
    pub fn missing_right(&self) -> Option<&str> {
        if !self.is_forbidden() {
            return None;
        }
        Some(MISSING_RIGHT.as_ref()?.find(&self.message)?.as_str())
    }

    /// Whether the `test` of a JSON patch did not hold. The server gives no causes for that, unlike for an invalid
    /// result.
    pub fn is_failed_guard(&self) -> bool {
        self.is_failed_validation() && self.causes.is_empty()
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// Whether a role or a binding grants more than the credentials hold themselves.
    pub(crate) fn is_escalation(&self) -> bool {
        self.is_forbidden() && self.says("attempting to grant RBAC permissions")
    }

    /// Whether a deletion has found its object gone, or another in its place.
    ///
    /// A 404 that does not name the object is about its API version, and the object may well be there.
    pub fn shows_gone(&self, name: &str) -> bool {
        self.is_failed_uid_precondition() || self.is_missing_object(name)
    }

    /// Whether an admission policy or webhook has judged the request, and refused it.
    pub(crate) fn is_from_policy(&self) -> bool {
        self.says("AdmissionPolicy") || self.says("admission webhook")
    }

    /// The names of the ValidatingAdmissionPolicy that has denied the request, and of its binding.
    pub(crate) fn denying_policy(&self) -> Option<(&str, &str)> {
        let (_, [policy, binding]) = DENYING_POLICY.as_ref()?.captures(&self.message)?.extract();
        Some((policy, binding))
    }

    /// The policy or webhook that has denied the request, in words that quote nothing of the object.
    pub fn denier(&self) -> Option<String> {
        if let Some((policy, _)) = self.denying_policy() {
            return Some(format!("ValidatingAdmissionPolicy/{policy}"));
        }
        Some(format!("the webhook {}", self.denying_webhook()?))
    }

    fn denying_webhook(&self) -> Option<&str> {
        Some(DENYING_WEBHOOK.as_ref()?.captures(&self.message)?.get(1)?.as_str())
    }

    /// The name of the admission webhook that the server could not call.
    pub(crate) fn uncalled_webhook(&self) -> Option<&str> {
        Some(UNCALLED_WEBHOOK.as_ref()?.captures(&self.message)?.get(1)?.as_str())
    }

    /// The name of the policy or webhook that has denied the request, or that could not be called.
    pub fn rejecting_guard(&self) -> Option<&str> {
        self.denying_policy()
            .map(|(policy, _)| policy)
            .or_else(|| self.denying_webhook())
            .or_else(|| self.uncalled_webhook())
    }

    /// Whether the server's own validation has refused the object, and no policy.
    pub(crate) fn is_failed_validation(&self) -> bool {
        self.code == 422 && !self.is_from_policy()
    }

    /// Whether the object is wrong in itself, wherever and whenever it is sent.
    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 413 | 422) && !self.is_from_policy()
    }

    /// Whether the object may not fit its schema. Server-side apply reports that as a 500.
    pub(crate) fn may_be_about_schema(&self) -> bool {
        self.is_invalid() || self.code == 500
    }

    /// The fields that an update may not change.
    pub(crate) fn immutable_fields(&self) -> Vec<&str> {
        self.causes.iter().filter(|cause| cause.is_immutable()).map(|cause| cause.field.as_str()).collect()
    }

    /// Whether all that is wrong is that some of these node ports or addresses are taken.
    pub(crate) fn is_only_about(&self, allocations: &[String]) -> bool {
        !self.causes.is_empty()
            && self.causes.iter().all(|cause| cause.is_already_allocated() && cause.names_one_of(allocations))
    }

    /// Whether discovery does not list the kind, or its aggregated API does not answer.
    pub(crate) fn is_kind_missing(&self) -> bool {
        self.reason == KIND_NOT_SERVED || self.code == 503
    }

    pub(crate) fn is_failed_admission_call(&self) -> bool {
        self.says("failed calling webhook")
    }

    /// Whether an object could not be converted to another version, because of its CRD's webhook.
    pub fn is_failed_conversion(&self) -> bool {
        self.says("conversion webhook")
    }

    /// Whether an object that is stored in this version could not be converted.
    pub(crate) fn is_failed_conversion_from(&self, group: &str, version: &str) -> bool {
        self.says(&format!("conversion webhook for {group}/{version},"))
    }

    /// Whether an admission or conversion webhook did not answer.
    pub(crate) fn is_failed_webhook_call(&self) -> bool {
        self.is_failed_admission_call() || self.is_failed_conversion()
    }

    pub(crate) fn is_failed_call_to(&self, webhook: &str) -> bool {
        self.says(&format!("failed calling webhook \"{webhook}\""))
    }

    pub(crate) fn is_denial_by(&self, webhook: &str) -> bool {
        self.says(&format!("admission webhook \"{webhook}\" denied"))
    }

    pub(crate) fn names_webhook(&self, name: &str) -> bool {
        self.says(&format!("\"{name}\""))
    }

    /// Whether the message has a URL that leads to this Service.
    pub(crate) fn names_url_of(&self, service: &ObjectId) -> bool {
        self.says(&format!("//{}.{}.svc", service.name, service.namespace))
    }

    /// Whether the message has the object's kind, and its name as a word.
    pub(crate) fn names_object(&self, id: &ObjectId) -> bool {
        let mut words = self.message.split(|c: char| !(c.is_alphanumeric() || "-.:".contains(c)));
        words.any(|word| word.trim_end_matches([':', '.']) == id.name)
            && self.message.to_lowercase().contains(id.kind.to_lowercase().as_str())
    }

    /// Whether the object refers to another that does not exist.
    pub(crate) fn is_about_missing_reference(&self) -> bool {
        self.says("not found") || self.says("was found") || self.says("does not exist")
    }

    pub(crate) fn is_about_pod_security(&self) -> bool {
        self.says("PodSecurity")
    }

    pub(crate) fn is_about_quota(&self) -> bool {
        self.says("quota")
    }

    pub(crate) fn is_from_quota(&self, name: &str) -> bool {
        self.says(&format!("exceeded quota: {name},")) || self.says(&format!("failed quota: {name}:"))
    }

    /// Whether a quota asks for requests or limits that the pod does not state.
    pub(crate) fn is_about_unstated_resources(&self) -> bool {
        self.says("failed quota") && self.says("must specify")
    }

    /// By how many Secrets the request would exceed a quota on their number.
    pub fn secrets_over_quota(&self) -> Option<usize> {
        let (_, [requested, used, used_unit, limit, limit_unit]) =
            SECRETS_QUOTA.as_ref()?.captures(&self.message)?.extract();
        let count = |digits: &str, unit| digits.parse::<usize>().ok()?.checked_mul(if unit == "k" { 1000 } else { 1 });
        count(used, used_unit)?.checked_add(count(requested, "")?)?.checked_sub(count(limit, limit_unit)?)
    }

    pub(crate) fn is_about_limit_range(&self) -> bool {
        self.says("usage per") || self.says("ratio per")
    }

    /// Whether a claim may not grow because its StorageClass does not allow that.
    pub(crate) fn is_about_volume_expansion(&self) -> bool {
        self.says("support resize")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Predicate = fn(&Rejection) -> bool;

    const PREDICATES: [(&str, Predicate); 13] = [
        ("uid mismatch", Rejection::is_uid_mismatch),
        ("uid precondition", Rejection::is_failed_uid_precondition),
        ("missing object", |rejection| rejection.is_missing_object("web")),
        ("lasting", Rejection::is_permanent_server_error),
        ("missing right", |rejection| rejection.missing_right().is_some()),
        ("guard", Rejection::is_failed_guard),
        ("escalation", Rejection::is_escalation),
        ("webhook call", Rejection::is_failed_webhook_call),
        ("missing reference", Rejection::is_about_missing_reference),
        ("pod security", Rejection::is_about_pod_security),
        ("quota", Rejection::is_about_quota),
        ("limit range", Rejection::is_about_limit_range),
        ("expansion", Rejection::is_about_volume_expansion),
    ];

    fn rejection(code: u16, message: &str) -> Rejection {
        Rejection { code, message: message.into(), ..Rejection::default() }
    }

    fn invalid(field: &str, message: &str) -> Rejection {
        let cause = Cause { field: field.into(), message: message.into(), ..Cause::default() };
        Rejection { causes: vec![cause], ..rejection(422, "it is invalid") }
    }

    #[test]
    fn each_wording_answers_to_its_predicates_alone() {
        for (code, message, want) in [
            (409, "uid mismatch: the provided object specified UID 1, and no existing object", "uid mismatch"),
            (409, "Precondition failed: UID in precondition: 1, UID in object meta: 2", "uid precondition"),
            (409, "Precondition failed: ResourceVersion in precondition: 1", ""),
            (409, "the UID in the precondition (1) does not match the UID in record (2)", "uid precondition"),
            (409, r#"Operation cannot be fulfilled on roles "UID-reader": the object has been modified"#, ""),
            (500, r#"admission webhook "a" denied the request"#, "lasting"),
            (500, "/registry/configmaps/shop/typed-webhook: etcdserver: request timed out", ""),
            (400, "a UID is needed", ""),
            (404, r#"deployments.apps "web" not found"#, "missing object, missing reference"),
            (404, r#"deployments.apps "old-web" not found"#, "missing reference"),
            (404, "the server could not find the requested resource", ""),
            (500, r#"failed calling webhook "a": service "web" not found"#, "lasting, webhook call, missing reference"),
            (500, "conversion webhook for example.com/v1, Kind=Widget failed", "lasting, webhook call"),
            (500, "failed to create typed patch object: .spec.x: field not declared in schema", "lasting"),
            (500, "etcdserver: leader changed", ""),
            (500, "etcdserver: request is too large", "lasting"),
            (500, "rpc error: code = ResourceExhausted desc = trying to send message larger than max", "lasting"),
            (422, "the server rejected our request due to an error in our request", "guard"),
            (422, r#"admission webhook "a" denied the request"#, ""),
            (403, r#"User "u" cannot get resource "pods" in API group "" in the namespace "n""#, "missing right"),
            (403, r#"user "u" is attempting to grant RBAC permissions not currently held"#, "escalation"),
            (403, r#"violates PodSecurity "restricted:latest""#, "pod security"),
            (403, "exceeded quota: small", "quota"),
            (403, "maximum cpu usage per Container is 1", "limit range"),
            (403, "the storageclass that provisions the pvc must support resize", "expansion"),
        ] {
            let rejection = rejection(code, message);
            let held: Vec<_> =
                PREDICATES.iter().filter(|(_, holds)| holds(&rejection)).map(|(name, _)| *name).collect();
            assert_eq!(held.join(", "), want, "{code} {message}");
        }
    }

    #[test]
    fn a_quota_says_how_many_secrets_are_too_many() {
        for (figures, want) in [
            ("secrets=1, used: secrets=5, limited: secrets=5", Some(1)),
            ("count/secrets=1, used: count/secrets=12, limited: count/secrets=10", Some(3)),
            ("secrets=1, used: secrets=1k, limited: secrets=1k", Some(1)),
            ("pods=1, used: pods=5, limited: pods=5", None),
        ] {
            let message = format!("secrets \"a\" is forbidden: exceeded quota: few, requested: {figures}");
            assert_eq!(rejection(403, &message).secrets_over_quota(), want, "{figures}");
        }
    }

    #[test]
    fn dumps_are_left_out_in_the_spellings_of_old_and_new_servers() {
        for (message, want) in [
            (r#"Invalid value: {"Spec":{"A":["}: \"",null]}}: field is immutable"#, "field is immutable"),
            (r#"Invalid value: core.PodSpec{A:(*int64)(nil), B:map[string]string{"a":"{"}}: no"#, "no"),
            (r#"Invalid value: map[string]interface {}{"a":1}: no"#, "no"),
            (r#"Invalid value: []string{"None"}: no"#, "no"),
            ("Invalid value: []networking.IngressRule(nil): no", "no"),
            ("Invalid value: null: no", "no"),
            (r#"[a: Duplicate value: {"b":1}, c: Invalid value: ["d"]: no]"#, "[a: Duplicate value, c: no]"),
            ("Forbidden: no\n@@ -1,6 +1,6 @@\n {\n-  \"A\": 1\n+  \"A\": 2\n }\n, b: no", "Forbidden: no, b: no"),
            ("Forbidden: no\n\u{a0}\u{a0}core.PodSpec{\n-\u{a0}\tA: 1,\n\u{a0}\u{a0}}\n", "Forbidden: no"),
            ("Forbidden: no\n  core.PodSpec{\n+ \tA: 1,\n  }\n", "Forbidden: no"),
            (r#"Invalid value: "a{": no"#, r#"Invalid value: "a{": no"#),
            ("Invalid value: 1.5: no", "Invalid value: 1.5: no"),
        ] {
            assert_eq!(without_dumps(message), want);
        }
        let labels = invalid("metadata.labels", r#"Invalid value: {"a":"immutable"}: they do not match"#);
        assert!(labels.immutable_fields().is_empty());
    }

    #[test]
    fn causes_are_read_by_field() {
        let uid = invalid("metadata.uid", r#"Invalid value: "1": field is immutable"#);
        assert!(uid.is_uid_mismatch());
        assert_eq!(uid.immutable_fields(), ["metadata.uid"]);

        let port = invalid("spec.ports[0].nodePort", "Invalid value: 30001: provided port is already allocated");
        assert!(!port.is_uid_mismatch() && !port.is_failed_guard());
        assert!(port.is_only_about(&["30001".into()]));
        assert!(!port.is_only_about(&["3000".into()]));
    }

    #[test]
    fn a_rejection_that_may_pass_has_a_kind() {
        let not_served = Rejection { reason: KIND_NOT_SERVED.into(), ..rejection(404, "") };
        for (rejection, want) in [
            (not_served, ErrorKind::KindNotServed),
            (rejection(500, r#"failed calling webhook "a": connection refused"#), ErrorKind::WebhookUnavailable),
            (rejection(400, r#"admission webhook "a" denied the request"#), ErrorKind::Other),
            (rejection(404, r#"pods "a" not found"#), ErrorKind::Other),
        ] {
            assert_eq!(rejection.error_kind(), want, "{}", rejection.message);
        }
    }
}
