//! How the server's answers confirm a step, change it or refuse it.
//!
//! A `candidate` is a step that may still need a dry run. An accepted one is `compare`d with the live object. A
//! `rejection` is either `transient`, or `diagnose` tells the user of it. `checks`, `coming_crd`, `size`,
//! `rights` and `selectors` cover what no dry run can show.

pub(crate) mod allocations;
pub(crate) mod candidate;
pub(crate) mod checks;
pub(crate) mod coming_crd;
pub(crate) mod compare;
mod diagnose;
mod policies;
pub(crate) mod rejection;
pub(crate) mod rights;
pub(crate) mod selectors;
pub(crate) mod size;
pub(crate) mod transient;
