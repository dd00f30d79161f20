//! Tells which units have other inputs than at another version of the project's files.
//!
//! A unit's inputs are its settings, and all that its render looks at. If they are the same, so is the render.
//!
//! | module | job |
//! |---|---|
//! | `settings` | makes a digest of all that the project says of a unit |
//! | `baseline` | compares the working tree with a commit, for `plan --since` |
//! | `choice` | adds the units that may take something from a changed one which they wait for |
//! | `basis` | remembers the inputs of a render, for the agent's next commit |
//!
//! Invariant: what cannot be told counts as changed.

mod baseline;
mod basis;
mod choice;
mod settings;

pub use baseline::Baseline;
pub use basis::{Basis, Checkout};
pub use choice::Choice;
