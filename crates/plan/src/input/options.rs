//! The user's choices that shape a plan.

use serde::{Deserialize, Serialize};

/// The flags of a run. Saved plans and the record of a canary hold them, so this is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The run waits neither for the health of its last wave nor for pruned objects to be gone.
    pub no_wait: bool,
    /// Objects that have left the manifests stay.
    pub no_prune: bool,
    pub no_hooks: bool,
    /// Objects that hold data may be deleted or replaced.
    pub prune_data: bool,
    /// Objects with `Prune=confirm` or `Delete=confirm` may be deleted.
    pub confirm_prune: bool,
    /// An object is deleted and created again if an immutable field has to change.
    pub replace_immutable: bool,
    /// Objects that another app or tool deploys may be taken from it.
    pub take_over: bool,
    /// Objects are written as `kubectl apply` writes them, without server-side apply.
    pub client_side: bool,
    /// A field that another manager has set refuses the plan, and is not taken back.
    pub fail_on_conflict: bool,
    /// A canary that was withdrawn starts again for the same manifests.
    pub retry: bool,
    /// Unknown fields are left out with a warning, and do not refuse the plan.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_validate: bool,
    /// Charts are fetched and rendered anew, although their inputs have not changed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rerender: bool,
    /// How many revisions are kept, if not the usual number. 0 keeps all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_max: Option<u32>,
}

impl Options {
    /// The options for a plan that nobody has seen, such as a rollback after a failure.
    ///
    /// It waits for health, and may neither take over nor prune what needs a flag. It may still replace, since a change
    /// that took a replacement cannot be undone without one.
    pub fn without_permissions(self) -> Self {
        let Self {
            no_prune,
            no_hooks,
            replace_immutable,
            client_side,
            no_validate,
            history_max,
            no_wait: _,
            prune_data: _,
            confirm_prune: _,
            take_over: _,
            fail_on_conflict: _,
            retry: _,
            rerender: _,
        } = self;
        Self { no_prune, no_hooks, replace_immutable, client_side, no_validate, history_max, ..Self::default() }
    }
}
