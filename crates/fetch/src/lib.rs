//! Addresses of repositories and servers, and the ways to reach them: the `git` program, OCI registries, and HTTP.
//!
//! Invariant: no message and no line of the debug log has the credentials or the query of an address.

pub mod address;
mod archives;
mod back_off;
mod directories;
pub mod git;
pub mod http;
pub mod oci;
pub mod processes;
mod remote;
pub mod versions;

pub use archives::Archives;
pub use back_off::BackOff;
pub use remote::{Remote, Revision};
