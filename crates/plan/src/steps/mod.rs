//! How each thing that a run touches becomes a step, and how the steps are ordered.
//!
//! `object`, `hooks`, `mirror` and `prune` each make candidates for steps. `body` makes what is sent, with the help of
//! `checksum`, `ignore` and `volatile`. `ownership` and `sharing` decide whether the app may write an object at all.
//! `crd` keeps what is stored under a CRD when that is updated.
//! `canary` and `repair` narrow a plan to what may be written now, and `order` sorts its steps into waves.
//! `statefulset` adds the steps for the claims and pods of a StatefulSet.
//! `settling` says which of them are watched for a while once they are ready.
//! `webhooks` keeps the app's own admission webhooks out of their way.

mod body;
pub(crate) mod canary;
pub(crate) mod checksum;
pub(crate) mod crd;
pub(crate) mod hooks;
pub(crate) mod ignore;
pub(crate) mod mirror;
pub(crate) mod object;
pub(crate) mod order;
pub(crate) mod overridden_env;
pub(crate) mod ownership;
pub(crate) mod prune;
pub(crate) mod repair;
pub(crate) mod rollback;
pub(crate) mod settling;
pub(crate) mod sharing;
pub(crate) mod statefulset;
pub(crate) mod volatile;
pub(crate) mod webhooks;
