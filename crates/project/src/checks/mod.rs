//! Finds what no single unit's plan can see, since it takes the other units of the project.
//!
//! Each check is about one unit, and asks [`Declarations`] for the others. So it gives the same answer whether all units
//! are planned together, as by `apply`, or one at a time, as by the agent.

mod affected;
mod clashes;
mod declarations;
mod flags;
mod implied;
mod neighbours;
mod orphans;

pub use affected::choose_affected;
pub use clashes::{refuse_same_place, shared_objects};
pub use declarations::Declarations;
pub(crate) use declarations::Fixed;
pub use flags::{overruled_flag, refuse_unused_flags};
pub use implied::{implied_waits, present_owners};
pub use neighbours::{DeclaredObjects, declared_objects, has_dropped_objects};
pub use orphans::{Runner, add_departed, orphans};
