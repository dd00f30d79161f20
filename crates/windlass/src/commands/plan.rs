//! `windlass plan`: what an apply would do.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use windlass_deploy::Document;
use windlass_manifest::Diagnostic;
use windlass_words::Detail;

use super::{Outcome, block_on};
use crate::args::PlanArgs;
use crate::output::{self, DetailArgs, Format, terminal};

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

    #[command(flatten)]
    detail: DetailArgs,

    /// Exit with 2 if there is anything to do
    #[arg(long)]
    exit_code: bool,

    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Plan only the apps whose inputs in the working tree differ from those at this git ref, and the apps that they affect
    #[arg(long, value_name = "REF")]
    since: Option<String>,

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
        let proposal = match &args.since {
            Some(reference) => args.plan.preview_since(reference).await?,
            None => args.plan.preview().await?,
        };
        let mut document = proposal.document();
        if args.out.is_some()
            && let Some(warning) = document.unpinned_secrets()
        {
            document.add_warning(warning);
        }
        output::report_problems_of(&document);
        show(&document, args.output, args.detail.detail())?;
        if !document.is_whole() {
            return Ok(ExitCode::FAILURE);
        }
        if let Some(file) = &args.out {
            save(&document, file)?;
            terminal::tell(&format!("Saved as {}.\n", terminal::printable(file.display())));
        }
        Ok(if args.exit_code && proposal.has_changes() { HAS_CHANGES.into() } else { ExitCode::SUCCESS })
    })
}

fn show(document: &Document, format: PlanFormat, detail: Detail) -> Result<(), Diagnostic> {
    match (format, document) {
        (PlanFormat::Json, _) => terminal::print_json(document),
        (PlanFormat::Text, Document::App(plan)) => terminal::print_styled(&output::plan::text(plan, detail)),
        (PlanFormat::Text, Document::Project(plan)) => terminal::print_styled(&output::project::text(plan, detail)),
        (PlanFormat::Markdown, Document::App(plan)) => terminal::print_data(&output::markdown::comment(plan, detail)),
        (PlanFormat::Markdown, Document::Project(plan)) => {
            terminal::print_data(&output::markdown::project_comment(plan, detail))
        }
    }
}

fn save(document: &Document, file: &Path) -> Result<(), Diagnostic> {
    let json = serde_json::to_string_pretty(document).map_err(std::io::Error::other);
    json.and_then(|json| std::fs::write(file, json + "\n"))
        .map_err(|why| Diagnostic::error(format!("cannot save the plan as {}: {why}", file.display())).caused_by(why))
}
