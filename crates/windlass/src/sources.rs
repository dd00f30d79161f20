//! The arguments that name sources, shared by every command that renders.

use std::path::{Path, PathBuf};

use windlass_manifest::Diagnostic;
use windlass_render::{Destination, Options, Rendered, Source};

#[derive(clap::Args)]
pub struct SourceArgs {
    /// A file, a directory, `-` for standard input, or the name of a remote chart
    #[arg(value_name = "PATH", required_unless_present_any = ["files", "kustomizations"])]
    paths: Vec<PathBuf>,

    /// The same as PATH
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// A directory that must hold a kustomization
    #[arg(short = 'k', long = "kustomize", value_name = "DIR")]
    kustomizations: Vec<PathBuf>,
}

impl SourceArgs {
    /// With a cluster in `destination`, the result also says which objects differ each time they are rendered.
    pub fn render(&self, destination: &Destination) -> Result<Rendered, Vec<Diagnostic>> {
        windlass_render::render(&self.sources(), &self.options(destination))
    }

    fn sources(&self) -> Vec<Source> {
        let detected = self.paths.iter().chain(&self.files);
        detected
            .map(|path| if path == Path::new("-") { Source::Stdin } else { Source::Path(path.clone()) })
            .chain(self.kustomizations.iter().cloned().map(Source::Kustomization))
            .collect()
    }

    fn options(&self, destination: &Destination) -> Options {
        Options { destination: destination.clone(), find_alternates: destination.cluster.is_some() }
    }
}
