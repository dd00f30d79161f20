//! `windlass init`: a first project for what a repository holds.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use windlass_init::Draft;
use windlass_manifest::Diagnostic;

use super::Outcome;
use crate::output::terminal::{self, NOTABLE, paint, printable};
use crate::output::{Format, FormatArg, table};

#[derive(clap::Args)]
pub struct Args {
    /// The repository, or a directory in it
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,

    /// Take only this cluster or environment, and send it to the current context
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Print the project instead of writing DIR/windlass.yaml
    #[arg(long)]
    print: bool,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    let file = args.directory.join(windlass_formats::project::FILE_NAME);
    if !args.print && file.symlink_metadata().is_ok() {
        return Err(exists(&file).into());
    }
    let draft = windlass_init::draft(&args.directory, args.cluster.as_deref())?;
    if !args.print {
        create(&file, &draft.text)?;
    }
    match args.output.format {
        Format::Json => {
            let mut result = json!(draft);
            result["file"] = json!((!args.print).then(|| file.to_string_lossy()));
            terminal::print_json(&result)?;
        }
        Format::Text if args.print => {
            terminal::print_data(&draft.text)?;
            terminal::tell(&notes(&draft));
        }
        Format::Text => terminal::print_styled(&summary(&draft, &file))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn exists(file: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} exists already", file.display())).hint("to see a new draft beside it, use --print")
}

fn create(file: &Path, text: &str) -> Result<(), Diagnostic> {
    let failed = |why: std::io::Error| match why.kind() {
        ErrorKind::AlreadyExists => exists(file),
        _ => Diagnostic::error(format!("cannot write {}: {why}", file.display())),
    };
    let mut created = std::fs::File::create_new(file).map_err(failed)?;
    created.write_all(text.as_bytes()).map_err(|why| {
        // Half a project would be taken for a whole one.
        let _ = std::fs::remove_file(file);
        failed(why)
    })
}

fn summary(draft: &Draft, file: &Path) -> String {
    let rows = draft.apps.iter().map(|app| {
        let contexts = if app.contexts.is_empty() { "(current)".to_owned() } else { app.contexts.join(", ") };
        [app.name.clone(), contexts, app.from.clone()]
    });
    let apps = if draft.apps.len() == 1 { "1 app".to_owned() } else { format!("{} apps", draft.apps.len()) };
    let file = printable(file.strip_prefix(".").unwrap_or(file).display());
    let table = table::aligned(["APP", "CONTEXTS", "FROM"], rows);
    let (table, count) = if draft.apps.is_empty() { Default::default() } else { (table, format!(" with {apps}")) };
    format!("{table}{}\nWrote {file}{count}. Read it, then run `windlass plan` in its directory.\n", notes(draft))
}

fn notes(draft: &Draft) -> String {
    let list = |(heading, notes): (&str, &Vec<Diagnostic>)| {
        let lines: String = notes.iter().map(|note| format!("  {}\n", printable(note))).collect();
        if notes.is_empty() { lines } else { format!("\n{}\n{lines}", paint(NOTABLE, heading)) }
    };
    [("Not carried over:", &draft.not_carried_over), ("Assumed:", &draft.assumptions)].map(list).concat()
}
