//! What is remembered of an app between runs.
//!
//! The `stored` record lists the app's revisions and its `inventory`. The objects themselves carry `marks`, or `claims`
//! if they are mirrors. `opening` decides what a run adds to the record before it writes, and `update` keeps the record
//! true from then on. `retention` bounds its history, and `recovery` rebuilds a record that is lost.
//! `release`, `reports`, `gate` and `edits` serve those who look on.

pub(crate) mod claims;
pub(crate) mod cluster_identity;
pub(crate) mod digest;
mod edits;
pub(crate) mod failed_hook;
pub(crate) mod gate;
pub(crate) mod handover;
pub(crate) mod helm_release;
pub(crate) mod install;
pub(crate) mod inventory;
pub(crate) mod management;
pub(crate) mod marks;
pub(crate) mod opening;
mod recovery;
pub(crate) mod release;
pub(crate) mod replaced;
pub(crate) mod reports;
mod retention;
mod secret_names;
pub(crate) mod stored;
pub(crate) mod update;
