//! Everything that is printed. Results go to standard output, progress and problems to standard error.

mod canary;
mod diagnostics;
pub mod fleet;
mod label;
pub mod log;
pub mod markdown;
pub mod plan;
mod progress;
pub mod project;
mod run;
pub mod status;
pub mod table;
pub mod targets;
pub mod terminal;

pub use diagnostics::{report, report_failure, report_problems_of};
pub use run::RunPrinter;
use windlass_words::Detail;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct FormatArg {
    /// The format of the result
    #[arg(short = 'o', long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    pub format: Format,
}

/// How much of a plan is printed as text or Markdown.
#[derive(clap::Args)]
pub struct DetailArgs {
    /// Show the plan's steps without their fields
    #[arg(long)]
    summary: bool,

    /// Show every changed field, however long the plan is
    #[arg(long, conflicts_with = "summary")]
    unfold: bool,
}

impl DetailArgs {
    pub fn detail(&self) -> Detail {
        match self {
            Self { summary: true, .. } => Detail::Summary,
            Self { unfold: true, .. } => Detail::Full,
            _ => Detail::Folded,
        }
    }
}
