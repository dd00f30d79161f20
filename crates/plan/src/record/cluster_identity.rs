//! What tells one cluster from another.

use serde::{Deserialize, Serialize};

/// A cluster as saved plans and the record name it. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    pub context: String,
    pub server: String,
    /// The UID of the namespace kube-system, where that may be read.
    pub uid: Option<String>,
}

impl ClusterIdentity {
    /// Whether both are one cluster: by UID where both have one, and otherwise by address.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}
