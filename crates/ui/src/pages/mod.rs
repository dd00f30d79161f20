//! The views.

pub mod app;
pub mod assets;
pub mod confirm;
pub mod entrance;
pub mod events;
pub mod fleet;
pub mod frame;
pub mod history;
pub mod logs;
pub mod objects;
pub mod plan;
pub mod release;
pub mod run;
