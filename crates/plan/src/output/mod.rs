//! What the planner gives back.
//!
//! A `plan` of `step`s is for the executor, and holds secret values. `describe` makes a `document` of it, which may be
//! shown and `saved`. `secrets` and `name_mask` keep those values out of whatever is shown.

pub(crate) mod canary;
mod describe;
pub(crate) mod document;
pub(crate) mod health_rules;
pub(crate) mod name_mask;
pub(crate) mod plan;
pub(crate) mod saved;
pub(crate) mod secrets;
pub(crate) mod statefulset_write;
pub(crate) mod step;
