//! `windlass plan`: what an apply would do.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use windlass_manifest::Diagnostic;
use windlass_plan::PlanDocument;

use super::{Outcome, block_on};
use crate::output::{self, Format, terminal};
use crate::target::PlanArgs;

const HAS_CHANGES: u8 = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum PlanFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub struct Args {
    /// The format of the plan
    #[arg(short, long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    output: PlanFormat,

    /// Exit with 2 if there is anything to do
    #[arg(long)]
    exit_code: bool,

    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    #[command(flatten)]
    plan: PlanArgs,
}

impl Args {
    pub fn format(&self) -> Format {
        if self.output == PlanFormat::Json { Format::Json } else { Format::Text }
    }
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let (planned, mut document) = args.plan.prepare(true).await?.plan().await?;
        if let Some(file) = &args.out {
            document.warnings.extend(unpinned_secrets(&document));
            save(&document, file)?;
        }
        output::report(&document.warnings);
        match args.output {
            PlanFormat::Text => terminal::print_styled(&output::plan::text(&document))?,
            PlanFormat::Json => terminal::print_json(&document)?,
            PlanFormat::Markdown => terminal::print_data(&output::markdown::comment(&document))?,
        }
        if let Some(file) = &args.out {
            terminal::tell(&format!("Saved as {}.\n", terminal::printable(file.display())));
        }
        Ok(if args.exit_code && planned.plan.has_changes() { HAS_CHANGES.into() } else { ExitCode::SUCCESS })
    })
}

fn save(document: &PlanDocument, file: &Path) -> Result<(), Diagnostic> {
    let json = serde_json::to_string_pretty(document).map_err(std::io::Error::other);
    json.and_then(|json| std::fs::write(file, json + "\n"))
        .map_err(|why| Diagnostic::error(format!("cannot save the plan as {}: {why}", file.display())))
}

pub fn unpinned_secrets(document: &PlanDocument) -> Option<Diagnostic> {
    (!document.secrets_pinned).then(|| {
        Diagnostic::warning("the saved plan does not pin the values of Secrets, so a change to those goes unnoticed")
            .note("the app's key could not be read when it was made, or did not exist yet")
    })
}
