//! What Argo CD's, Helm's and Flux's annotations ask for.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::Object;

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// The annotations that make an object a hook of Helm's, and say how it runs.
pub(crate) const HELM_ANNOTATIONS: [&str; 5] =
    [HELM_HOOK, HELM_WEIGHT, HELM_DELETE_POLICY, ARGO_DELETE_POLICY, "helm.sh/hook-output-log-policy"];
const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
/// The annotations that say when a hook is deleted.
pub(crate) const DELETE_POLICIES: [&str; 2] = [ARGO_DELETE_POLICY, HELM_DELETE_POLICY];
/// The entries that Argo CD's hook annotation may have.
pub(crate) const ARGO_HOOKS: [&str; 7] = ["PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete", "Skip"];
/// The sync option of an object whose kind something else installs during the run.
pub(crate) const SKIP_DRY_RUN: &str = "SkipDryRunOnMissingResource=true";

/// A part of a run. The variants stand in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// Mirrors are written ahead of the hooks, which may need them.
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
    /// The name that plans show. It is also stored, in the record and in the names and annotations of hooks.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mirror => "Mirror",
            Self::PreDelete => "PreDelete",
            Self::PreSync => "PreSync",
            Self::Sync => "Sync",
            Self::PostSync => "PostSync",
            Self::Prune => "Prune",
            Self::PostDelete => "PostDelete",
            Self::SyncFail => "SyncFail",
        }
    }

    /// Whether the phase is one that a release goes through when all goes well.
    pub(crate) fn is_of_release(self) -> bool {
        matches!(self, Self::PreSync | Self::Sync | Self::PostSync)
    }

    pub(crate) fn is_of_deletion(self) -> bool {
        matches!(self, Self::PreDelete | Self::PostDelete)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The runs that a hook is for. Helm tells an install, an upgrade and a rollback apart, and Argo CD does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    Any,
    Install,
    Upgrade,
    Rollback,
}

/// One point at which a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trigger {
    pub phase: Phase,
    pub occasion: Occasion,
}

impl Trigger {
    fn of_argo(entry: &str) -> Option<Self> {
        let phase = match entry {
            "PreSync" => Phase::PreSync,
            "Sync" => Phase::Sync,
            "PostSync" => Phase::PostSync,
            "SyncFail" => Phase::SyncFail,
            "PreDelete" => Phase::PreDelete,
            "PostDelete" => Phase::PostDelete,
            _ => return None,
        };
        Some(Self { phase, occasion: Occasion::Any })
    }

    fn of_helm(entry: &str) -> Option<Self> {
        Some(match entry.to_lowercase().as_str() {
            "pre-install" => Self { phase: Phase::PreSync, occasion: Occasion::Install },
            "pre-upgrade" => Self { phase: Phase::PreSync, occasion: Occasion::Upgrade },
            "pre-rollback" => Self { phase: Phase::PreSync, occasion: Occasion::Rollback },
            "post-install" => Self { phase: Phase::PostSync, occasion: Occasion::Install },
            "post-upgrade" => Self { phase: Phase::PostSync, occasion: Occasion::Upgrade },
            "post-rollback" => Self { phase: Phase::PostSync, occasion: Occasion::Rollback },
            "pre-delete" => Self { phase: Phase::PreDelete, occasion: Occasion::Any },
            "post-delete" => Self { phase: Phase::PostDelete, occasion: Occasion::Any },
            _ => return None,
        })
    }

    pub fn is_for(self, occasion: Occasion) -> bool {
        self.occasion == occasion || self.occasion == Occasion::Any
    }

    fn coincides_with(self, other: Self) -> bool {
        self.phase == other.phase && (self.is_for(other.occasion) || other.is_for(self.occasion))
    }
}

/// What a run does with an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    Hook(Vec<Trigger>),
    /// The object is never applied: `Skip`, Flux's `Ignore`, Helm's tests, and hooks for events that we do not have.
    Skipped,
}

impl Role {
    /// Whether both are hooks that never run at the same point, as for an install and an upgrade. Such hooks may share
    /// a name.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let (Self::Hook(ours), Self::Hook(theirs)) = (self, other) else { return false };
        !ours.iter().any(|our| theirs.iter().any(|their| our.coincides_with(*their)))
    }

    /// Whether the object is a hook that only a rollback runs.
    pub fn is_only_for_rollback(&self) -> bool {
        matches!(self, Self::Hook(triggers) if triggers.iter().all(|trigger| trigger.occasion == Occasion::Rollback))
    }

    /// The points at which the object runs as a hook.
    pub fn triggers(&self) -> &[Trigger] {
        match self {
            Self::Hook(triggers) => triggers,
            Self::Ordinary | Self::Skipped => &[],
        }
    }
}

/// Why an object would be deleted. Argo CD has a sync option for each reason.
#[derive(Clone, Copy)]
pub(crate) enum Removal {
    /// The object has left the manifests.
    Prune,
    /// The whole app is deleted.
    Delete,
}

impl Removal {
    /// The sync option for this removal with `value`, as in `Prune=false`.
    pub fn option(self, value: &str) -> String {
        match self {
            Self::Prune => format!("Prune={value}"),
            Self::Delete => format!("Delete={value}"),
        }
    }
}

/// The entries of an annotation that holds a list with commas.
fn listed<'a>(object: &'a Object, annotation: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub(crate) fn role(object: &Object) -> Role {
    if exclusion(object).is_some() {
        return Role::Skipped;
    }
    let mut triggers: Vec<_> = listed(object, ARGO_HOOK).filter_map(Trigger::of_argo).collect();
    let argo_decides = listed(object, ARGO_HOOK).any(|entry| entry == "Skip")
        || triggers.iter().any(|trigger| !trigger.phase.is_of_deletion());
    if !argo_decides {
        triggers.extend(listed(object, HELM_HOOK).filter_map(Trigger::of_helm));
    }
    if !triggers.is_empty() {
        return Role::Hook(triggers);
    }
    let is_annotated = listed(object, ARGO_HOOK).next().is_some()
        || listed(object, HELM_HOOK).any(|entry| !entry.eq_ignore_ascii_case("crd-install"));
    if is_annotated { Role::Skipped } else { Role::Ordinary }
}

/// Whether the object is a hook that runs by Helm's rules. One that has Argo CD's annotation too runs by Argo CD's.
pub(crate) fn is_helm_hook(object: &Object) -> bool {
    listed(object, ARGO_HOOK).next().is_none() && matches!(role(object), Role::Hook(_))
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

pub(crate) fn wave(object: &Object) -> i64 {
    ["argocd.argoproj.io/sync-wave", HELM_WEIGHT]
        .into_iter()
        .find_map(|annotation| object.annotation(annotation)?.parse().ok())
        .unwrap_or(0)
}

/// The entries of a hook's delete policy, in Argo CD's words or in Helm's.
fn delete_policy(hook: &Object) -> impl Iterator<Item = &str> {
    DELETE_POLICIES.into_iter().flat_map(|annotation| listed(hook, annotation))
}

/// Whether the delete policy has Argo CD's word, or Helm's, which may be in any letter case.
fn has_policy(hook: &Object, [argo, helm]: [&str; 2]) -> bool {
    delete_policy(hook).any(|policy| policy == argo || policy.eq_ignore_ascii_case(helm))
}

/// Whether a hook asks to be deleted as soon as the hooks of its event have run, as in Helm.
pub(crate) fn is_deleted_after_its_event(hook: &Object) -> bool {
    is_helm_hook(hook) && delete_policy(hook).any(|policy| policy.eq_ignore_ascii_case("hook-succeeded"))
}

/// Whether a hook asks to be deleted whichever step fails, as in Argo CD. Helm deletes only the hook that has failed.
pub(crate) fn is_deleted_after_any_failure(hook: &Object) -> bool {
    delete_policy(hook).any(|policy| policy == "HookFailed")
}

/// Whether a hook asks to be deleted after a success, or after a failure.
pub(crate) fn is_deleted_after(hook: &Object, success: bool) -> bool {
    let words = if success { ["HookSucceeded", "hook-succeeded"] } else { ["HookFailed", "hook-failed"] };
    has_policy(hook, words) && unconditional_protection(hook).is_none()
}

/// Whether a hook asks to be deleted before it runs again, as one with no policy does.
pub(crate) fn is_deleted_before(hook: &Object) -> bool {
    delete_policy(hook).next().is_none() || has_policy(hook, ["BeforeHookCreation", "before-hook-creation"])
}

/// Whether the object has this one of Argo CD's sync options.
pub(crate) fn has_option(object: &Object, option: &str) -> bool {
    listed(object, "argocd.argoproj.io/sync-options").any(|entry| entry == option)
}

/// The annotation that forbids this removal of `live`.
pub(crate) fn protection(live: &Object, removal: Removal) -> Option<String> {
    let option = removal.option("false");
    if has_option(live, &option) { Some(option) } else { unconditional_protection(live) }
}

/// The annotation that forbids deleting `object` for any reason.
pub(crate) fn unconditional_protection(object: &Object) -> Option<String> {
    if says(object.annotation("helm.sh/resource-policy"), "keep") {
        return Some("helm.sh/resource-policy: keep".into());
    }
    flux_setting(object, "prune", "disabled").or_else(|| exclusion(object))
}

fn says(value: Option<&str>, word: &str) -> bool {
    value.is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
}

/// One of Flux's settings as `KEY: VALUE`, if the object has it with this value, as an annotation or as a label.
pub(crate) fn flux_setting(object: &Object, key: &str, value: &str) -> Option<String> {
    let key = format!("kustomize.toolkit.fluxcd.io/{key}");
    let is_set = says(object.annotation(&key), value) || says(object.label(&key), value);
    is_set.then(|| format!("{key}: {value}"))
}

/// The annotation that forbids writing `object` at all.
fn exclusion(object: &Object) -> Option<String> {
    flux_setting(object, "ssa", "Ignore").or_else(|| flux_setting(object, "reconcile", "disabled"))
}

/// The annotation that forbids updating `live` to `manifest`.
pub(crate) fn freeze(manifest: &Object, live: Option<&Object>) -> Option<String> {
    flux_setting(manifest, "ssa", "IfNotPresent").or_else(|| exclusion(live?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Occasion::*;
    use super::Phase::*;
    use super::*;

    fn hook(triggers: &[(Phase, Occasion)]) -> Role {
        Role::Hook(triggers.iter().map(|&(phase, occasion)| Trigger { phase, occasion }).collect())
    }

    fn annotated(argo_key: &str, argo: &str, helm_key: &str, helm: &str) -> Object {
        json!({"metadata": {"annotations": {argo_key: argo, helm_key: helm}}}).into()
    }

    #[test]
    fn hook_annotations_give_a_role() {
        for (argo, helm, want) in [
            ("", "", Role::Ordinary),
            ("", "crd-install", Role::Ordinary),
            (" PreSync , Nonsense,PostSync", "", hook(&[(PreSync, Any), (PostSync, Any)])),
            ("", "pre-install,post-upgrade", hook(&[(PreSync, Install), (PostSync, Upgrade)])),
            ("", " Pre-Install , POST-upgrade", hook(&[(PreSync, Install), (PostSync, Upgrade)])),
            ("Sync", "pre-install", hook(&[(Sync, Any)])),
            ("PreDelete", "pre-install", hook(&[(PreDelete, Any), (PreSync, Install)])),
            ("Skip", "pre-install", Role::Skipped),
            ("Skip,PreSync", "", hook(&[(PreSync, Any)])),
            ("presync", "", Role::Skipped),
            ("", "test", Role::Skipped),
            ("", "test,pre-rollback", hook(&[(PreSync, Rollback)])),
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
