//! Files and programs, and the guards on them. Nothing here knows of sources or of options.

pub(crate) mod alias;
pub(crate) mod fence;
pub mod files;
pub(crate) mod memo;
pub(crate) mod process;
pub(crate) mod reads;
pub(crate) mod secrets;
