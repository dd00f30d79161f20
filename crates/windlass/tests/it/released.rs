//! What has been released stays: the documented JSON, exit codes, metrics, Events and stored formats.
//!
//! The goldens and the fixtures were made by the released program. A test here that fails has found a broken promise,
//! so mend the program and leave those files alone. To pin a newer release, run these tests on that release with
//! `WINDLASS_UPDATE_GOLDENS=1`.

mod agent;
mod commands;
mod golden;
pub mod normalise;
pub mod stored;
