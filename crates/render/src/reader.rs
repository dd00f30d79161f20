//! The one way from a source's path to its contents: within the fence, and through SOPS.

use std::path::Path;
use std::sync::Arc;

use windlass_manifest::Diagnostic;

use crate::Rendered;
use crate::bounds::Guard;
use crate::cache::Cache;
use crate::io::fence::Fence;
use crate::io::files;
use crate::io::reads::{Look, Reads};
use crate::io::secrets::Secrets;
use crate::options::Options;
use crate::transforms::sops::{Cleartext, Mode, Sops};

/// The most threads that a render gets to itself. Many such renders run at once.
const OWN_THREADS: usize = 4;

/// Reads the files of one render. The default reads any file as it stands, as `kustomize build` does.
#[derive(Clone, Default)]
pub(crate) struct Reader {
    pub fence: Fence,
    pub sops: Arc<Sops>,
    pub secrets: Secrets,
    pub cache: Cache,
    pub guard: Guard,
    /// Whether charts are fetched again although an earlier run has kept them.
    pub refetches_charts: bool,
    pub reads: Reads,
    pub is_scouting: bool,
}

impl Reader {
    /// Runs `render` with a new reader, and adds what reading has found to its outcome.
    /// No message leaves here with a secret in it.
    pub fn with_new(
        options: &Options,
        render: impl FnOnce(&Self) -> Result<Rendered, Vec<Diagnostic>> + Send,
    ) -> Result<Rendered, Vec<Diagnostic>> {
        let reader = Self::new(options)?;
        let outcome =
            if options.has_own_threads { own_threads()?.install(|| render(&reader)) } else { render(&reader) };
        reader.reads.note(|footprint| footprint.has_sealed_file |= reader.sops.has_unopened());
        let mut outcome = reader.guard.conclude(reader.sops.conclude(outcome));
        match &mut outcome {
            Ok(rendered) => {
                reader.secrets.hide_in(&mut rendered.warnings);
                rendered.secret_values = reader.secrets.all();
            }
            Err(problems) => reader.secrets.hide_in(problems),
        }
        outcome
    }

    fn new(options: &Options) -> Result<Self, Diagnostic> {
        let fence = Fence::of_project(options.confine_to.as_deref(), &options.cache)?.noting(&options.reads);
        let secrets = Secrets::default();
        for value in &options.secret_values {
            secrets.add(value);
        }
        if let Some(variables) = &options.variables {
            variables.note_secrets(&secrets);
        }
        let mode = match (options.decrypt, &options.destination.cluster) {
            (true, _) => Mode::Decrypt,
            (false, Some(_)) => Mode::Refuse,
            (false, None) => Mode::Warn,
        };
        let guard = Guard::new(options.stop.clone());
        let sops = Arc::new(Sops::new(mode, options.cache.cleartexts.clone(), secrets.clone(), guard.clone()));
        Ok(Self {
            fence,
            sops,
            secrets,
            cache: options.cache.clone(),
            guard,
            refetches_charts: options.rerender,
            reads: options.reads.clone(),
            is_scouting: options.scouting.is_some(),
        })
    }

    /// Returns a reader for the same render that keeps within another fence.
    pub fn within(&self, fence: Fence) -> Self {
        Self { fence, ..self.clone() }
    }

    /// Returns a reader for a run that the render can do without.
    pub fn apart(&self) -> Self {
        Self { guard: self.guard.apart(), ..self.clone() }
    }

    /// Reads a text file, which is decrypted if SOPS has encrypted it.
    pub fn text(&self, path: &Path) -> Result<Cleartext, Diagnostic> {
        self.sops.open(self.text_as_it_stands(path)?, files::name(path))
    }

    /// Reads a text file without decrypting it.
    pub fn text_as_it_stands(&self, path: &Path) -> Result<String, Diagnostic> {
        self.guard.check()?;
        self.check_file(path)?;
        files::read_text(path)
    }

    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        self.check_file(path)?;
        self.sops.open_bytes(files::read_bytes(path)?, files::name(path))
    }

    fn check_file(&self, path: &Path) -> Result<(), Diagnostic> {
        self.fence.check(path)?;
        self.fence.note(Look::Whole, path);
        if self.is_scouting && !path.is_file() {
            return Err(Diagnostic::error("a pipe can be read only once, and is left to the render that counts"));
        }
        Ok(())
    }

    /// Notes that something is fetched which may be different next time, unless it `is_pinned`.
    pub fn note_remote(&self, is_pinned: bool) {
        self.reads.note(|footprint| footprint.has_moving_remote |= !is_pinned);
    }
}

fn own_threads() -> Result<rayon::ThreadPool, Diagnostic> {
    let count = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(OWN_THREADS));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build();
    pool.map_err(|why| Diagnostic::error(format!("cannot start a render: {why}")).caused_by(why))
}
