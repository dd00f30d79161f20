//! What the record keeps of a first install that is not complete.
//! This is a stored format: see `docs/internals/record.md` before changing it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::record::stored::Record;

/// An install that has come as far as its ordinary objects, and whose hooks have not all run since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnfinishedInstall {
    /// The revision that is the install. Any later one is an upgrade.
    pub revision: u64,
    /// The hooks that have succeeded in that revision or a later one, named as in `HookRun`.
    pub succeeded: BTreeSet<String>,
}

impl Record {
    /// Whether a chart sees an upgrade, rather than an install.
    pub fn is_installed(&self) -> bool {
        self.installed || self.unfinished_install.is_some()
    }

    /// Notes that the pending revision's ordinary objects are being written, after its PreSync hooks. Returns whether
    /// that makes the app an installed one.
    pub(crate) fn note_objects_written(&mut self) -> bool {
        let (false, Some(pending), Some(run)) = (self.is_installed(), &self.pending, &self.hook_run) else {
            return false;
        };
        self.unfinished_install =
            Some(UnfinishedInstall { revision: pending.number, succeeded: run.succeeded.clone() });
        true
    }

    /// Whether the pending revision is the first install, although the app counts as installed by now.
    pub(crate) fn is_resuming_install(&self) -> bool {
        let revisions = self.unfinished_install.as_ref().zip(self.pending.as_ref());
        revisions.is_some_and(|(install, pending)| install.revision == pending.number)
    }
}
