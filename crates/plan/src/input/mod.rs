//! What the planner is given.
//!
//! A `request` says what to plan. The rendered `manifests` are resolved against the `catalog` of the cluster's kinds
//! into what is `desired`, and a `snapshot` says what is there now. `inputs` joins these four.

pub(crate) mod canary_step;
pub(crate) mod catalog;
pub(crate) mod charts;
pub(crate) mod desired;
pub(crate) mod directives;
pub(crate) mod inputs;
pub(crate) mod kinds;
pub(crate) mod lookups;
pub(crate) mod manifests;
pub mod mirror;
pub(crate) mod options;
pub(crate) mod origin;
pub(crate) mod project_context;
pub(crate) mod request;
pub(crate) mod snapshot;
pub(crate) mod verdicts;
