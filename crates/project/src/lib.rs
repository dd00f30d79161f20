//! Takes the apps of a project to their targets: their order, their clusters and their manifests.
//!
//! A [`Unit`] is one app at one target. The engine plans and executes each as it would any app; this crate says what
//! a unit's manifests are, and which others it waits for.

mod clashes;
mod clusters;
mod file;
mod implied;
mod neighbours;
mod order;
mod orphans;
mod planning;
mod prepare;
mod preview;
mod settings;
mod unit;
mod verbatim;

pub use clusters::Clusters;
pub use file::Project;
pub use neighbours::Survey;
pub use orphans::orphans;
pub use planning::{Choices, Fate, Ready, plan_all};
pub use prepare::{Input, Overrides, Prepared, Preparer, destination, manifests_of, project_context_of};
pub use preview::preview;
pub use unit::Unit;
