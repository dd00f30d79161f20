//! `windlass build`: `kustomize build`, with its flags. Linked as `kustomize`, the binary answers `version` too.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use windlass_manifest::{Diagnostic, Node, Object, yaml};
use windlass_render::kustomize;

use super::Outcome;
use crate::args::KustomizeArgs;
use crate::output::{self, Format, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A directory with a kustomization, or the URL of one in a git repository
    #[arg(value_name = "DIR", default_value = ".")]
    target: PathBuf,

    /// Write to this file, or into this directory with a file for each object
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// The order of the objects, where the kustomization has no `sortOptions`
    #[arg(long, value_enum, value_name = "ORDER", default_value_t)]
    reorder: Reorder,

    #[command(flatten)]
    kustomize: KustomizeArgs,

    /// The program to run for charts [default: helm]
    #[arg(long, value_name = "PATH", help_heading = "Kustomize")]
    helm_command: Option<String>,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION", help_heading = "Kustomize")]
    helm_kube_version: Option<String>,

    /// An API that charts see
    #[arg(long, value_name = "GROUP/VERSION", help_heading = "Kustomize")]
    helm_api_versions: Vec<String>,

    #[arg(long, hide = true)]
    enable_managedby_label: bool,

    #[command(flatten)]
    _without_effect: WithoutEffect,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Reorder {
    #[default]
    Legacy,
    None,
}

/// Flags that are taken and ignored, since scripts and Argo CD pass them to every build. A build that does use a plugin is refused by that plugin's name.
#[derive(clap::Args)]
struct WithoutEffect {
    #[arg(long, hide = true)]
    enable_alpha_plugins: bool,
    #[arg(long, hide = true)]
    enable_exec: bool,
    #[arg(long, hide = true)]
    as_current_user: bool,
    #[arg(long, hide = true)]
    network: bool,
    #[arg(long, hide = true)]
    network_name: Option<String>,
    #[arg(long, hide = true)]
    mount: Vec<String>,
    #[arg(short, long, hide = true)]
    env: Vec<String>,
    #[arg(long, hide = true)]
    helm_debug: bool,
    #[arg(long, hide = true)]
    stack_trace: bool,
}

pub fn run(args: Args) -> Outcome {
    let options = kustomize::Options {
        keep_order: args.reorder == Reorder::None,
        managed_by_label: args.enable_managedby_label,
        helm_command: args.helm_command,
        helm_kube_version: args.helm_kube_version,
        helm_api_versions: args.helm_api_versions,
        ..args.kustomize.options()
    };
    let rendered = kustomize::build(&args.target, &options)?;
    output::report(&rendered.warnings);
    match &args.output {
        None => terminal::print_data(&kustomize::to_yaml(&rendered.objects))?,
        Some(directory) if directory.is_dir() => write_each(&rendered.objects, directory)?,
        Some(file) => write(file, &kustomize::to_yaml(&rendered.objects))?,
    }
    // Freeing a large tree takes time, and the process is about to end.
    std::mem::forget(rendered);
    Ok(ExitCode::SUCCESS)
}

fn write(file: &Path, text: &str) -> Result<(), Diagnostic> {
    fs::write(file, text).map_err(|why| Diagnostic::error(format!("cannot write {}: {why}", file.display())))
}

fn write_each(objects: &[Object], directory: &Path) -> Result<(), Diagnostic> {
    let namespace = |object: &Object| match object.namespace() {
        _ if kustomize::is_cluster_scoped(object) => String::new(),
        "" => "default".to_owned(),
        namespace => namespace.to_owned(),
    };
    let namespaces: HashSet<String> = objects.iter().map(namespace).filter(|name| !name.is_empty()).collect();
    let mut taken = HashSet::new();
    let mut files = Vec::new();
    for object in objects {
        let namespace = if namespaces.len() > 1 { namespace(object) } else { String::new() };
        let parts = [&namespace, object.group(), object.version(), object.kind(), object.name()];
        let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_").to_lowercase();
        if name.contains(std::path::is_separator) || !taken.insert(name.clone()) {
            return Err(Diagnostic::error(format!("{:#} cannot have a file of its own under its name", object.id()))
                .at(object.position)
                .hint("give --output a file instead of a directory"));
        }
        files.push((directory.join(name + ".yaml"), object));
    }
    files.into_iter().try_for_each(|(file, object)| write(&file, &yaml::write_all([&object.0])))
}

/// Windlass, answering as kustomize.
#[derive(Parser)]
#[command(name = "kustomize")]
enum Kustomize {
    /// Build a kustomization
    Build(Box<Args>),
    /// Print the version of kustomize whose output this program gives
    Version {
        #[arg(short, long, value_name = "FORMAT", value_parser = ["json", "yaml"])]
        output: Option<String>,
        #[arg(long, hide = true)]
        short: bool,
    },
}

/// Does the whole run, if the binary is linked under that name.
pub fn answer_as_kustomize() -> Option<ExitCode> {
    let program = std::env::args_os().next()?;
    if Path::new(&program).file_stem() != Some(OsStr::new("kustomize")) {
        return None;
    }
    let outcome = match Kustomize::try_parse() {
        Ok(Kustomize::Build(args)) => crate::signals::without_orphans(|| run(*args)),
        Ok(Kustomize::Version { output, .. }) => print_version(output.as_deref()),
        Err(usage) => {
            let _ = usage.print();
            Ok(if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
        }
    };
    Some(outcome.unwrap_or_else(|problems| {
        output::report_failure(&problems, Format::Text);
        ExitCode::FAILURE
    }))
}

fn print_version(format: Option<&str>) -> Outcome {
    let version = Node::from(serde_json::json!({"version": kustomize::VERSION}));
    match format {
        Some("json") => terminal::print_json(&version),
        Some(_) => terminal::print_data(&yaml::write_all([&version])),
        None => terminal::print_data(&format!("{}\n", kustomize::VERSION)),
    }?;
    Ok(ExitCode::SUCCESS)
}
