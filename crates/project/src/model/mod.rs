//! A project as data: its file, its units and their order. Nothing here talks to a cluster.

mod file;
mod gates;
pub(crate) mod order;
mod project;
mod unit;
mod verbatim;

pub(crate) use file::same_place;
pub use gates::StageGate;
pub(crate) use project::Includes;
pub use project::Project;
pub(crate) use unit::GivenSources;
pub use unit::Unit;
