//! Canary releases as data: the steps, the objects that each position asks for, and the verdicts of analyses.
//!
//! Invariant: no I/O and no clock. Time is an argument, and the cluster arrives as [`Observed`] values.
//! Invariant: capacity comes before traffic, and traffic leaves before capacity.

pub mod analysis;
pub mod argo;
mod canary;
mod counts;
mod labels;
mod objects;
mod position;
mod progress;
mod time;
mod track;
mod traffic;

pub use canary::{Canary, Scale, Step, is_canary, is_template};
pub use objects::{canary_name, is_temporary};
pub use position::CanaryPosition;
pub use progress::{CanaryPhase, Progress, TurnResult, Withdrawal};
pub use track::{AnalysisId, Autoscaler, Hold, Observed, Pods, Track};
