//! `windlass push`: publishes files as an OCI artifact.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use windlass_fetch::oci::{self, Contents, Repository};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, Node};
use windlass_render::{SOPS_MARK, files};

use super::Outcome;
use crate::output::{self, Format, FormatArg, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The directory or file to publish as it stands; nothing is rendered or decrypted
    #[arg(value_name = "PATH")]
    path: PathBuf,

    /// Where to publish it, as oci://HOST/REPOSITORY:TAG
    #[arg(value_name = "ADDRESS")]
    address: String,

    /// Reach the registry without TLS
    #[arg(long)]
    plain_http: bool,

    #[command(flatten)]
    pub output: FormatArg,
}

/// The JSON, which is a public format.
#[derive(Serialize)]
struct Pushed {
    url: String,
    tag: String,
    digest: String,
    files: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    let (repository, tag) = Repository::parse_with_tag(&args.address, args.plain_http)?;
    let contents = Contents::read(&args.path)?;
    output::report(&warnings(&contents, &args.path));
    let digest = oci::push(&contents, &repository, &tag)?;
    let files = contents.files.keys().map(|path| path.to_string_lossy().into_owned()).collect();
    let pushed = Pushed { url: repository.to_string(), tag, digest, files };
    match args.output.format {
        Format::Json => terminal::print_json(&pushed)?,
        Format::Text => {
            let Pushed { url, tag, digest, files } = &pushed;
            terminal::tell(&format!("Pushed {} {}.\n", files.len(), if files.len() == 1 { "file" } else { "files" }));
            terminal::print_data(&format!("{url}:{tag}@{digest}\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn warnings(contents: &Contents, root: &Path) -> Vec<Diagnostic> {
    let place = |name: &Path| if root.is_dir() { root.join(name) } else { root.to_owned() };
    let mut warnings = Vec::new();
    for name in &contents.left_out {
        let warning = Diagnostic::warning("this is left out, since git ignores it or it is a decrypted copy");
        warnings.push(warning.at(files::whole(&place(name))));
    }
    for (name, bytes) in contents.files.iter().filter(|(name, _)| files::has_extension(name, &["yaml", "yml", "json"]))
    {
        let text = String::from_utf8_lossy(bytes);
        if !text.contains("Secret") {
            continue;
        }
        let documents = yaml::parse(&text, files::name(&place(name)), Dialect::Kubectl).unwrap_or_default();
        for secret in documents.iter().filter(|document| is_clear_secret(document)) {
            let warning =
                Diagnostic::warning("this Secret is not encrypted, so whoever may pull the artifact can read it");
            warnings.push(warning.at(secret.position).hint("encrypt it with SOPS"));
        }
    }
    warnings
}

fn is_clear_secret(document: &Node) -> bool {
    let maps = ["data", "stringData"].into_iter().filter_map(|field| document.get(field)?.as_map());
    let mut values = maps.flat_map(|map| map.iter()).filter_map(|(_, value)| value.as_str());
    document.get("kind").and_then(|kind| kind.as_str()) == Some("Secret")
        && values.any(|value| !value.is_empty() && !value.starts_with(SOPS_MARK) && !value.starts_with("${"))
}
