//! The label and annotations that tie an object to its app, and what they say of who owns it.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, Object, ObjectId};

/// The label with the app's name. It serves for listing only, since controllers copy labels.
pub const APP_LABEL: &str = "windlass.dev/app";
/// The label on everything that is kept for an app. Its value is the app's name.
pub const RECORD_LABEL: &str = "windlass.dev/record";
/// The annotation that names the app and this very object, so that a copy under another name belongs to nobody.
pub(crate) const OWNER: &str = "windlass.dev/primary-resource";
/// The annotation with the digest of the manifest that was last applied.
pub(crate) const DIGEST: &str = "windlass.dev/last-applied";
/// The annotation on a pod template with the checksum of the ConfigMaps and Secrets that the pods read.
pub(crate) const CHECKSUM: &str = "windlass.dev/configuration-checksum";
/// The annotation that says which run has created a hook, and in which phase.
pub(crate) const HOOK_RUN: &str = "windlass.dev/hook-run";
/// The annotation with the revision that has adopted the object. It is read only to rebuild a record that is lost.
pub(crate) const ADOPTED_IN: &str = "windlass.dev/adopted-in";
pub(crate) const KUBECTL_LAST_APPLIED: &str = windlass_merge::KUBECTL_LAST_APPLIED;

/// An application. Its record lives in its namespace; its objects may be anywhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct App {
    pub namespace: String,
    pub name: String,
}

impl App {
    pub fn new(name: &str, namespace: &str) -> Result<Self, Diagnostic> {
        for (what, text) in [("an app", name), ("a namespace", namespace)] {
            if !is_dns_label(text) {
                return Err(Diagnostic::error(format!("`{text}` cannot be the name of {what}"))
                    .hint("use up to 63 lower-case letters, digits and inner dashes"));
            }
        }
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }

    /// The name of the record and of the lock, and the prefix of the app's own Secrets.
    pub fn record_name(&self) -> String {
        format!("windlass.{}", self.name)
    }

    pub fn record_id(&self) -> ObjectId {
        ObjectId::new("", "ConfigMap", &self.namespace, &self.record_name())
    }

    pub(crate) fn mark(&self, object: &mut Object, digest: &str) {
        let ObjectId { group, kind, namespace, name } = object.id();
        object.set_at(&["metadata", "labels", APP_LABEL], self.name.as_str());
        object.set_at(&["metadata", "annotations", OWNER], format!("{self}:{group}/{kind}:{namespace}/{name}"));
        object.set_at(&["metadata", "annotations", DIGEST], digest);
    }

    /// The app that `live` says it belongs to.
    pub fn marked_on(live: &Object) -> Option<Self> {
        let (namespace, name) = owner_named_in(live, OWNER)?.split_once('/')?;
        Self::new(name, namespace).ok()
    }

    pub fn has_marked(&self, live: &Object) -> bool {
        Self::marked_on(live).as_ref() == Some(self)
    }
}

impl fmt::Display for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

/// Reads `OWNER:GROUP/KIND:NAMESPACE/NAME`, the form of our annotation and of Argo CD's, if it names `live`.
pub(crate) fn owner_named_in<'a>(live: &'a Object, annotation: &str) -> Option<&'a str> {
    let (owner, object) = live.annotation(annotation)?.split_once(':')?;
    let (kind, place) = object.split_once(':')?;
    let (namespace, name) = place.split_once('/')?;
    // The mark on a cluster-scoped object may have been written before its scope was known.
    let same_namespace = live.namespace().is_empty() || namespace == live.namespace();
    let same_kind = kind.split_once('/') == Some((live.group(), live.kind()));
    (same_kind && same_namespace && name == live.name()).then_some(owner)
}

/// Takes our marks off a live object, or off a manifest that was exported from a cluster.
pub(crate) fn unmark(object: &mut Object) {
    object.remove_at(&["metadata", "labels", APP_LABEL]);
    for annotation in [OWNER, DIGEST, HOOK_RUN, ADOPTED_IN] {
        object.remove_at(&["metadata", "annotations", annotation]);
    }
}
