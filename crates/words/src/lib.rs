//! Plans, diffs and states in words. The terminal and the page show the same ones, each in its own way.
//!
//! Invariant: a text here is plain. Whoever shows it escapes it, for a terminal or for HTML.
//!
//! | module | job |
//! |---|---|
//! | [`plan`] | one app's plan as [`Line`]s |
//! | `fold` | shortens a plan that is too long to read |
//! | [`project`] | a project's plan, and the results of its run |
//! | [`diff`] | an object's two versions as a unified diff |
//! | [`state`] | ages, images, gates and steps that are done |

mod canary;
pub mod diff;
mod fold;
mod line;
pub mod plan;
mod printable;
pub mod project;
pub mod state;

pub use fold::Detail;
pub use line::{Line, name};
pub use printable::printable;
