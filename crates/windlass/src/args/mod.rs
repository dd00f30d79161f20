//! The arguments that several commands share, and the way from them to a [`windlass_deploy::Deployer`].

mod app;
mod cluster;
mod from_helm;
mod plan;
mod project;
mod run;
mod sources;

pub use app::{AppArgs, PlaceArgs};
pub use cluster::ClusterArgs;
pub use from_helm::advice_on_helm_flag;
pub use plan::{HealthRulesArg, OptionArgs, PlanArgs, RemovalArgs};
pub use project::{ProjectArgs, SubjectArgs};
pub use run::{RunArgs, SettleArg, ask};
pub use sources::KustomizeArgs;
