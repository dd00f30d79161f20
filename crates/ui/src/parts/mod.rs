//! Markup that several views use.

pub mod badges;
pub mod chart;
pub mod forms;
pub mod listing;
pub mod notes;
pub mod paging;
