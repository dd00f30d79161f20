//! What Argo CD's, Helm's and Flux's annotations ask for.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::Object;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// Ahead of the hooks, which may need what is mirrored.
    Mirror,
    PreDelete,
    PreSync,
    Sync,
    PostSync,
    Prune,
    PostDelete,
    SyncFail,
}

impl Phase {
    pub(crate) fn is_of_deletion(self) -> bool {
        matches!(self, Self::PreDelete | Self::PostDelete)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    Any,
    Install,
    Upgrade,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    Hook(Vec<(Phase, Occasion)>),
    /// Never applied: `Skip`, Flux's `Ignore`, Helm's tests, and hooks for events that we do not have.
    Skipped,
}

impl Role {
    /// Two hooks may share a name if they never run at the same point, as for an install and an upgrade.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let (Self::Hook(ours), Self::Hook(theirs)) = (self, other) else { return false };
        let coincide = |a: &(Phase, Occasion), b: &(Phase, Occasion)| {
            a.0 == b.0 && (a.1 == b.1 || a.1 == Occasion::Any || b.1 == Occasion::Any)
        };
        !ours.iter().any(|a| theirs.iter().any(|b| coincide(a, b)))
    }
}

fn listed<'a>(object: &'a Object, annotation: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub(crate) const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
pub(crate) const HELM_HOOK: &str = "helm.sh/hook";

pub(crate) fn role(object: &Object) -> Role {
    if exclusion(object).is_some() {
        return Role::Skipped;
    }
    let argo = listed(object, ARGO_HOOK).filter_map(|entry| match entry {
        "PreSync" => Some(Phase::PreSync),
        "Sync" => Some(Phase::Sync),
        "PostSync" => Some(Phase::PostSync),
        "SyncFail" => Some(Phase::SyncFail),
        "PreDelete" => Some(Phase::PreDelete),
        "PostDelete" => Some(Phase::PostDelete),
        _ => None,
    });
    let mut events: Vec<_> = argo.map(|phase| (phase, Occasion::Any)).collect();
    let argo_decides = listed(object, ARGO_HOOK).any(|entry| entry == "Skip")
        || events.iter().any(|(phase, _)| !phase.is_of_deletion());
    if !argo_decides {
        events.extend(listed(object, HELM_HOOK).filter_map(|entry| match entry {
            "pre-install" => Some((Phase::PreSync, Occasion::Install)),
            "pre-upgrade" => Some((Phase::PreSync, Occasion::Upgrade)),
            "post-install" => Some((Phase::PostSync, Occasion::Install)),
            "post-upgrade" => Some((Phase::PostSync, Occasion::Upgrade)),
            "pre-delete" => Some((Phase::PreDelete, Occasion::Any)),
            "post-delete" => Some((Phase::PostDelete, Occasion::Any)),
            _ => None,
        }));
    }
    let is_annotated =
        listed(object, ARGO_HOOK).next().is_some() || listed(object, HELM_HOOK).any(|entry| entry != "crd-install");
    match (events.is_empty(), is_annotated) {
        (false, _) => Role::Hook(events),
        (true, true) => Role::Skipped,
        (true, false) => Role::Ordinary,
    }
}

/// Whether a rendered object is applied as an ordinary one: it is no hook, is not skipped, and is no Canary.
///
/// An analysis template never counts, since it takes the cluster to tell whether one is applied or only read.
pub fn is_lasting(object: &Object) -> bool {
    role(object) == Role::Ordinary && !windlass_rollout::is_canary(object) && !windlass_rollout::is_template(object)
}

/// An entry of Argo CD's hook annotation that means nothing, which is most likely a misspelling.
pub(crate) fn unknown_hook(object: &Object) -> Option<&str> {
    listed(object, ARGO_HOOK).find(|entry| !ARGO_HOOKS.contains(entry))
}

pub(crate) const ARGO_HOOKS: [&str; 7] = ["PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete", "Skip"];

pub(crate) fn wave(object: &Object) -> i64 {
    ["argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"]
        .into_iter()
        .find_map(|annotation| object.annotation(annotation)?.parse().ok())
        .unwrap_or(0)
}

/// Whether a hook asks to be deleted when the whole run ends in this way.
pub(crate) fn is_deleted_after(hook: &Object, success: bool) -> bool {
    let (argo, helm) = if success { ("HookSucceeded", "hook-succeeded") } else { ("HookFailed", "hook-failed") };
    let asks = listed(hook, "argocd.argoproj.io/hook-delete-policy").any(|policy| policy == argo)
        || listed(hook, "helm.sh/hook-delete-policy").any(|policy| policy == helm);
    asks && lasting_protection(hook).is_none()
}

pub(crate) fn has_option(object: &Object, option: &str) -> bool {
    listed(object, "argocd.argoproj.io/sync-options").any(|entry| entry == option)
}

/// The annotation that forbids deleting `live`. `verb` is Argo CD's word for the occasion: `Prune` or `Delete`.
pub(crate) fn protection(live: &Object, verb: &str) -> Option<String> {
    Some(format!("{verb}=false")).filter(|option| has_option(live, option)).or_else(|| lasting_protection(live))
}

/// The annotation that forbids deleting `object` on any occasion.
pub(crate) fn lasting_protection(object: &Object) -> Option<String> {
    if says(object.annotation("helm.sh/resource-policy"), "keep") {
        return Some("helm.sh/resource-policy: keep".into());
    }
    flux_says(object, "prune", "disabled").or_else(|| exclusion(object))
}

fn says(value: Option<&str>, word: &str) -> bool {
    value.is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
}

/// One of Flux's annotations, which may be a label too, in words; if it has this value.
pub(crate) fn flux_says(object: &Object, key: &str, word: &str) -> Option<String> {
    let key = format!("kustomize.toolkit.fluxcd.io/{key}");
    (says(object.annotation(&key), word) || says(object.label(&key), word)).then(|| format!("{key}: {word}"))
}

/// The annotation that forbids writing `object` at all.
pub(crate) fn exclusion(object: &Object) -> Option<String> {
    flux_says(object, "ssa", "Ignore").or_else(|| flux_says(object, "reconcile", "disabled"))
}

/// The annotation that forbids updating `live` to `manifest`.
pub(crate) fn freeze(manifest: &Object, live: Option<&Object>) -> Option<String> {
    flux_says(manifest, "ssa", "IfNotPresent").or_else(|| exclusion(live?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Occasion::*;
    use super::Phase::*;
    use super::*;

    fn annotated(argo_key: &str, argo: &str, helm_key: &str, helm: &str) -> Object {
        json!({"metadata": {"annotations": {argo_key: argo, helm_key: helm}}}).into()
    }

    #[test]
    fn hook_annotations_give_a_role() {
        for (argo, helm, want) in [
            ("", "", Role::Ordinary),
            ("", "crd-install", Role::Ordinary),
            (" PreSync , Nonsense,PostSync", "", Role::Hook(vec![(PreSync, Any), (PostSync, Any)])),
            ("", "pre-install,post-upgrade", Role::Hook(vec![(PreSync, Install), (PostSync, Upgrade)])),
            ("Sync", "pre-install", Role::Hook(vec![(Sync, Any)])),
            ("PreDelete", "pre-install", Role::Hook(vec![(PreDelete, Any), (PreSync, Install)])),
            ("Skip", "pre-install", Role::Skipped),
            ("Skip,PreSync", "", Role::Hook(vec![(PreSync, Any)])),
            ("presync", "", Role::Skipped),
            ("", "test,pre-rollback", Role::Skipped),
        ] {
            assert_eq!(role(&annotated(ARGO_HOOK, argo, HELM_HOOK, helm)), want, "{argo:?} {helm:?}");
        }
    }

    #[test]
    fn only_what_is_applied_and_stays_is_lasting() {
        for (api_version, kind, hook, want) in [
            ("v1", "ConfigMap", "", true),
            ("v1", "ConfigMap", "PreSync", false),
            ("v1", "ConfigMap", "Skip", false),
            ("windlass.dev/v1", "Canary", "", false),
            ("argoproj.io/v1alpha1", "AnalysisTemplate", "", false),
        ] {
            let object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"annotations": {ARGO_HOOK: hook}}});
            assert_eq!(is_lasting(&object.into()), want, "{kind} {hook}");
        }
    }

    #[test]
    fn an_unparsable_wave_falls_back_to_the_hook_weight() {
        for (argo, helm, want) in [("-2", "5", -2), ("1.5", "5", 5), (" 1", "x", 0), ("+3", "", 3)] {
            assert_eq!(wave(&annotated("argocd.argoproj.io/sync-wave", argo, "helm.sh/hook-weight", helm)), want);
        }
    }
}
