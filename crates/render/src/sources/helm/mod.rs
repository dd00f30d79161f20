//! Helm charts, through the real `helm` program.
//!
//! Invariant: the user's chart directory is only read. What is fetched goes to a temporary one, and the cache.
//! Invariant: text given to helm is data. Flags are written `--flag=value`, and other arguments follow `--`.
//! Invariant: values reach helm through a pipe, since they may be secret.

mod assignments;
mod contents;
mod dependencies;
mod output;
mod output_directory;
mod pinning;
mod program;
mod pull;
mod repositories;
mod source;
mod template;
pub(crate) mod values;

pub(crate) use contents::confine;
pub(crate) use program::{Helm, no_scratch, scratch};
pub(crate) use pull::Remote;
pub(crate) use source::{ChartSource, is_remote};
pub(crate) use template::Template;
