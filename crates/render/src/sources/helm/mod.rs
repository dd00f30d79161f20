//! Helm charts, through the real `helm` program.
//!
//! Invariant: the user's chart directory is only read. What is fetched goes to a temporary one, and the cache.
//! Invariant: text given to helm is data. Flags are written `--flag=value`, and other arguments follow `--`.
//! Invariant: helm never reaches the cluster but through the relay, which only reads.
//! Invariant: values reach helm through a pipe, since they may be secret.

mod assignments;
mod chart;
mod contents;
mod crds;
mod dependencies;
mod disguise;
mod dry_run;
mod output;
mod pinning;
mod program;
mod pull;
mod rendering;
mod repositories;
mod secret_inputs;
mod source;
mod template;
pub(crate) mod values;

pub(crate) use contents::confine;
pub(crate) use dependencies::pass_over;
pub(crate) use disguise::is_image_of;
pub(crate) use program::{Helm, no_scratch, scratch};
pub(crate) use pull::Remote;
pub(crate) use rendering::Run;
pub(crate) use source::{ChartSource, is_remote};
pub(crate) use template::Template;
