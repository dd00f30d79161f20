//! Everything that is printed. Results go to standard output, progress and problems to standard error.

mod canary;
mod diagnostics;
mod label;
mod line;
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
