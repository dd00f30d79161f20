//! Says what a project is made of: its units, their order, their clusters and their manifests.
//!
//! A [`Unit`] is one app at one target. This crate reads and renders, and never plans or writes.
//!
//! | module | job |
//! |---|---|
//! | `model` | reads `windlass.yaml` into units, in the order in which they run |
//! | `includes` | adds the units of the documents that the project includes |
//! | `clusters` | opens one connection for each context |
//! | `health_rules` | reads users' health rules, in the forms of Flux and Argo CD |
//! | `prepare` | reads what a unit takes from clusters, and renders it |
//! | `changes` | tells which units have other inputs than at another commit |
//! | [`checks`] | finds what no single unit's plan can see |

mod changes;
pub mod checks;
mod clusters;
mod health_rules;
mod includes;
mod model;
mod prepare;

pub use changes::{Baseline, Basis, Checkout, Choice};
pub use clusters::{Clusters, Location};
pub use includes::{Inclusion, LiveInputs};
pub use model::{Project, StageGate, Unit};
pub use prepare::{Agent, Input, Overrides, Prepared, Preparer, preview, read_mirrors};
pub use windlass_import as import;
