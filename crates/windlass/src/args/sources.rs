//! The arguments that name sources, shared by every command that renders.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use windlass_formats::project::is_variable_name;
use windlass_manifest::Diagnostic;
use windlass_render::{HelmOptions, JsonnetArgument, JsonnetOptions, Options, Source, Storage, Variables, kustomize};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// A file, a directory, `-` for standard input, or the name of a remote chart
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The same as PATH
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// A directory that must hold a kustomization
    #[arg(short = 'k', long = "kustomize", value_name = "DIR")]
    kustomizations: Vec<PathBuf>,

    /// Replace ${NAME} in the objects, as Flux does
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = VariableParser)]
    variables: Vec<(String, String)>,

    /// Use REF wherever a container has the image NAME, whatever its tag
    #[arg(long = "image", value_name = "NAME=REF", value_parser = image)]
    images: Vec<(String, String)>,

    /// The shared volumes that the cluster offers to Workloads: efs, fsx or both
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    storage: Vec<Storage>,

    #[command(flatten)]
    kustomize: KustomizeArgs,

    #[command(flatten)]
    helm: HelmArgs,

    #[command(flatten)]
    jsonnet: JsonnetArgs,
}

/// Parses `--var`. Unlike a function as a parser, this keeps clap from quoting the argument, whose value may be secret.
#[derive(Clone)]
struct VariableParser;

impl clap::builder::TypedValueParser for VariableParser {
    type Value = (String, String);

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, text: &OsStr) -> Result<Self::Value, clap::Error> {
        match text.to_str().and_then(|text| text.split_once('=')) {
            Some((name, value)) if is_variable_name(name) => Ok((name.into(), value.into())),
            _ => Err(clap::Error::raw(
                clap::error::ErrorKind::InvalidValue,
                "--var takes NAME=VALUE, where NAME has letters, digits and `_`, and starts with no digit\n",
            )),
        }
    }
}

fn image(argument: &str) -> Result<(String, String), &'static str> {
    match argument.split_once('=') {
        Some((name, reference)) if !name.is_empty() && !reference.is_empty() => Ok((name.into(), reference.into())),
        _ => Err("write NAME=REF, such as shop/api=shop/api:1.9.0"),
    }
}

#[derive(clap::Args, Default, PartialEq)]
struct JsonnetArgs {
    /// A directory to search for imports; of several, the last wins
    #[arg(short = 'J', long, value_name = "DIR", help_heading = "Jsonnet")]
    jpath: Vec<PathBuf>,

    /// A string for std.extVar; without =VALUE, that of the environment variable NAME
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Jsonnet")]
    ext_str: Vec<String>,

    /// Code for std.extVar
    #[arg(long, value_name = "NAME[=CODE]", help_heading = "Jsonnet")]
    ext_code: Vec<String>,

    /// A string argument for a program that is a function
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = "Jsonnet")]
    tla_str: Vec<String>,

    /// A code argument for a program that is a function
    #[arg(long, value_name = "NAME[=CODE]", help_heading = "Jsonnet")]
    tla_code: Vec<String>,

    /// Which of several inline Tanka environments to take
    #[arg(long, value_name = "NAME", help_heading = "Jsonnet")]
    tanka_env: Option<String>,
}

impl JsonnetArgs {
    fn options(&self) -> Result<JsonnetOptions, Diagnostic> {
        Ok(JsonnetOptions {
            library_paths: self.jpath.iter().rev().cloned().collect(),
            fallback_paths: env::var_os("JSONNET_PATH").iter().flat_map(env::split_paths).collect(),
            external: jsonnet_arguments(&self.ext_str, &self.ext_code)?,
            top_level: jsonnet_arguments(&self.tla_str, &self.tla_code)?,
            environment: self.tanka_env.clone(),
            lists_environments: false,
        })
    }
}

fn jsonnet_arguments(texts: &[String], codes: &[String]) -> Result<BTreeMap<String, JsonnetArgument>, Diagnostic> {
    let texts = texts.iter().map(|it| assignment(it).map(|(name, text)| (name, JsonnetArgument::Text(text))));
    let codes = codes.iter().map(|it| assignment(it).map(|(name, code)| (name, JsonnetArgument::Code(code))));
    texts.chain(codes).collect()
}

fn assignment(argument: &str) -> Result<(String, String), Diagnostic> {
    match argument.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => env::var(argument).map(|value| (argument.into(), value)).map_err(|_| {
            Diagnostic::error(format!("the environment variable {argument} is not set"))
                .hint("set it, or write NAME=VALUE")
        }),
    }
}

#[derive(clap::Args)]
pub struct KustomizeArgs {
    /// Whether a kustomization may read files outside its directory [default: LoadRestrictionsRootOnly]
    #[arg(long, value_name = "RULE", help_heading = "Kustomize",
        value_parser = ["LoadRestrictionsRootOnly", "LoadRestrictionsNone"])]
    load_restrictor: Option<String>,

    /// Render the charts that a kustomization lists
    #[arg(long, help_heading = "Kustomize", num_args = 0..=1, require_equals = true, value_name = "BOOL",
        default_missing_value = "true")]
    enable_helm: Option<bool>,
}

impl KustomizeArgs {
    pub fn options(&self) -> kustomize::Options {
        let unrestricted = self.load_restrictor.as_deref() == Some("LoadRestrictionsNone");
        kustomize::Options { unrestricted, enable_helm: self.enable_helm == Some(true), ..Default::default() }
    }
}

#[derive(clap::Args, Default, PartialEq)]
struct HelmArgs {
    /// A file of values for the chart; of several, the last wins
    #[arg(long, value_name = "FILE", help_heading = "Helm")]
    values: Vec<PathBuf>,

    /// Set values, as in Helm: a.b=1,c=2
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Helm")]
    set: Vec<String>,

    /// Set values that stay strings
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Helm")]
    set_string: Vec<String>,

    /// Set a value of the chart to JSON
    #[arg(long, value_name = "KEY=JSON", help_heading = "Helm")]
    set_json: Vec<String>,

    /// Set a value to the text of a file; `-` is standard input
    #[arg(long, value_name = "KEY=FILE", help_heading = "Helm")]
    set_file: Vec<String>,

    /// Set one value to a string, in which commas and backslashes mean nothing
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Helm")]
    set_literal: Vec<String>,

    /// Leave out the chart's crds directory. What an earlier run has applied of it stays
    #[arg(long, help_heading = "Helm")]
    skip_crds: bool,

    /// The repository of the chart that PATH names
    #[arg(long, value_name = "URL", help_heading = "Helm")]
    repo: Option<String>,

    /// The version of a remote chart, or a range [default: the latest]
    #[arg(long, value_name = "VERSION", help_heading = "Helm")]
    version: Option<String>,

    /// The name of the release [default: the application's]
    #[arg(long, value_name = "NAME", help_heading = "Helm")]
    release_name: Option<String>,

    /// The Kubernetes version that a chart sees where there is no cluster
    #[arg(long, value_name = "VERSION", help_heading = "Helm")]
    kube_version: Option<String>,

    /// Further APIs that a chart sees where there is no cluster
    #[arg(long, value_name = "GROUP/VERSION", value_delimiter = ',', help_heading = "Helm")]
    api_versions: Vec<String>,

    /// Reach OCI registries without TLS
    #[arg(long, help_heading = "Helm")]
    plain_http: bool,
}

impl HelmArgs {
    fn options(&self) -> HelmOptions {
        HelmOptions {
            release_namespace: None,
            skips_schema: false,
            values: self.values.clone(),
            set: self.set.clone(),
            set_string: self.set_string.clone(),
            set_json: self.set_json.clone(),
            set_file: self.set_file.clone(),
            set_literal: self.set_literal.clone(),
            repo: self.repo.clone(),
            version: self.version.clone(),
            release_name: self.release_name.clone(),
            kube_version: self.kube_version.clone(),
            api_versions: self.api_versions.clone(),
            plain_http: self.plain_http,
            skip_crds: self.skip_crds,
        }
    }
}

impl SourceArgs {
    pub fn has_paths(&self) -> bool {
        self.first_path().is_some()
    }

    /// Whether any flag for kustomize, Helm or jsonnet is given.
    pub fn has_source_flags(&self) -> bool {
        self.kustomize.load_restrictor.is_some()
            || self.kustomize.enable_helm.is_some()
            || self.helm != HelmArgs::default()
            || self.jsonnet != JsonnetArgs::default()
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        self.variables.iter().cloned().collect()
    }

    pub fn images(&self) -> BTreeMap<String, String> {
        self.images.iter().cloned().collect()
    }

    pub fn storage(&self) -> &[Storage] {
        &self.storage
    }

    /// The one PATH, if that is all that names a source.
    pub fn only_path(&self) -> Option<&Path> {
        let is_alone = self.paths.len() + self.files.len() == 1 && self.kustomizations.is_empty();
        if is_alone { self.first_path() } else { None }
    }

    fn first_path(&self) -> Option<&Path> {
        self.paths.iter().chain(&self.files).chain(&self.kustomizations).next().map(PathBuf::as_path)
    }

    pub fn sources(&self) -> Vec<Source> {
        let detected = self.paths.iter().chain(&self.files);
        detected
            .map(|path| if path == Path::new("-") { Source::Stdin } else { Source::Path(path.clone()) })
            .chain(self.kustomizations.iter().cloned().map(Source::Kustomization))
            .collect()
    }

    /// The flags that say how to render the sources.
    pub fn options(&self) -> Result<Options, Diagnostic> {
        Ok(Options {
            helm: self.helm.options().without_overridden()?,
            jsonnet: self.jsonnet.options()?,
            kustomize: self.kustomize.options(),
            storage: self.storage().to_vec(),
            variables: (!self.variables.is_empty())
                .then(|| Variables { values: self.variables(), ..Variables::default() }),
            images: self.images(),
            ..Options::default()
        })
    }
}
