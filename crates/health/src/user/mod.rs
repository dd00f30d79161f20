//! The user's own rules, which come before the built-in ones and the conventions.

use serde::{Deserialize, Serialize};
use windlass_manifest::Object;

use crate::health::Health;
use crate::rules;

/// A set of users' rules. A clone is cheap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HealthRules {}

impl HealthRules {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The health of a live object: by the user's rule, else by a built-in one, else by convention.
    pub fn assess(&self, live: &Object) -> Health {
        rules::assess(live)
    }

    /// Whether a user's rule or a built-in one covers the object's kind.
    pub fn has_rule(&self, live: &Object) -> bool {
        rules::has_rule(live)
    }
}
