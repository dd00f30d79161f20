//! Computes the digest by which a render is recognised as a known revision.

use std::collections::BTreeSet;

use windlass_manifest::{FieldPath, Object};
use windlass_rollout::{is_canary, is_template};

use super::Desired;
use crate::input::kinds::is_secret;
use crate::output::secrets::Redactor;
use crate::record::digest::{self, AppKey, ManifestsDigest};

/// Whether a digest covers the values that a chart renders at random.
#[derive(Clone, Copy, PartialEq)]
enum RandomValues {
    Covered,
    LeftOut,
}

impl Desired {
    /// The digest of the manifests. It depends neither on the order of files nor on what a chart renders at random.
    pub fn digest(&self, key: &AppKey) -> ManifestsDigest {
        let mut digest = self.digest_with(RandomValues::LeftOut, key);
        if self.items.iter().any(|item| !item.volatile.is_empty()) {
            digest.renewal = self.charts.renewal;
            digest.literal = Some(Box::new(self.digest_with(RandomValues::Covered, key)));
        }
        digest
    }

    /// A digest of the inputs of the charts that no cluster changes. None without charts, or without a stored key.
    pub(crate) fn digest_of_chart_inputs(&self, key: &AppKey) -> Option<String> {
        let keys = BTreeSet::from_iter(self.charts.renderings.iter().map(|rendering| rendering.key.as_str()));
        key.keyed(&String::from_iter(keys)).filter(|_| matches!(key, AppKey::Stored(_)) && !self.charts.is_empty())
    }

    fn digest_with(&self, random_values: RandomValues, key: &AppKey) -> ManifestsDigest {
        let mut public = Vec::new();
        let mut secret = Vec::new();
        let redactor = Redactor::default().knowing(&self.secret_values);
        // What only a rollback runs is no reason to release the app again.
        for item in self.items.iter().filter(|item| !item.role.is_only_for_rollback()) {
            let mut object = item.prepared.object.clone();
            // Records hold this digest, so a null counts by its path, whatever is sent for it.
            let nulls = &item.prepared.nulls;
            nulls.remove_blanks(&mut object);
            for field in &item.volatile {
                if let Some(value) = field.path.find_mut(&mut object) {
                    *value = if random_values == RandomValues::LeftOut {
                        field.stable_part()
                    } else {
                        field.rendered.clone()
                    };
                }
            }
            if is_secret(&item.id) {
                secret.push(object.to_json());
                // An annotation may repeat the data, so only what says where it goes is left.
                object = serde_json::json!({"secret": item.id.namespace, "name": object.name()}).into();
            } else if redactor.finds_in(&object) {
                secret.push(object.to_json());
                object = Object(redactor.mask(&item.id, &FieldPath::default(), &object));
            }
            let mut text = object.to_json();
            let other_blanks = nulls.blanks.iter().filter(|path| !nulls.removals.contains(path));
            text.extend(nulls.removals.iter().chain(other_blanks).map(FieldPath::to_string));
            public.push(digest::plain(&text));
        }
        for object in &self.set_aside {
            if is_canary(object) || is_template(object) {
                public.push(object.to_json());
            }
        }
        public.sort();
        secret.sort();
        let secret = if secret.is_empty() { None } else { key.keyed(&secret.concat()) };
        ManifestsDigest { public: digest::plain(&public.concat()), secret, ..ManifestsDigest::default() }
    }
}
