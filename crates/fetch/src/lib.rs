//! Addresses of repositories and servers, and the ways to reach them: the `git` program, and HTTP.
//!
//! Invariant: no message and no line of the debug log has the credentials or the query of an address.

pub mod address;
mod archives;
mod back_off;
pub mod git;
pub mod http;
pub mod processes;

pub use archives::Archives;
pub use back_off::BackOff;
