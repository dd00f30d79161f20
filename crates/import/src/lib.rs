//! Reads the documents of Flux, Argo CD and helmfile as apps.
//!
//! | module | job |
//! |---|---|
//! | `walk` | follows documents from an entry, by rendering each to find the next |
//! | `reader` | renders sources, and reads what lies outside them |
//! | `pool` | keeps the rendered objects that other documents refer to |
//! | `flux`, `argocd`, `helmfile` | say what one document means, and which go first |
//! | `order` | makes that order one without cycles |
//!
//! Invariant: nothing is guessed. What cannot be known is a problem of the apps that need it, and of no other.

mod app;
mod argocd;
mod flux;
mod helmfile;
mod nodes;
mod order;
mod pool;
mod reader;
mod request;
mod walk;

use windlass_formats::Written;
use windlass_formats::project::Include;
use windlass_manifest::{Diagnostic, Object};

pub use app::{Ancestor, App, Behaviour, Document, Grant, Hold, ServiceAccount, app_name};
pub use argocd::Limits;
pub use flux::Alert;
pub use nodes::hash_spellings;
pub use reader::within;
pub use request::{Access, Live, Request, WorkingTree, is_same_repository};

use crate::reader::Reader;

type Problems = Vec<Diagnostic>;

/// How many documents are read at once. Many of them only wait for a repository.
const THREADS: usize = 8;

/// What one entry of `include` gives.
#[derive(Default)]
pub struct Reading {
    /// A document that fails is among them, with its problems. So is the entry itself, if it cannot be read.
    pub apps: Vec<App>,
    pub alerts: Vec<Alert>,
    pub warnings: Vec<Diagnostic>,
    /// A document has not been read, so there may be more apps than these.
    pub is_partial: bool,
    /// The documents of the controller that were met, whether or not they are apps.
    pub documents: Vec<Object>,
    /// The documents that the include's `skip` has left out.
    pub skipped: Vec<Document>,
    has_met_side_branch: bool,
}

/// The tool whose documents an include reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    #[default]
    Flux,
    ArgoCd,
    Helmfile,
}

impl Tool {
    /// The controller that reads this object. Such an object is never applied by an include for that controller.
    pub fn of(object: &Object) -> Option<Self> {
        if flux::is_document(object) { Some(Self::Flux) } else { argocd::is_document(object).then_some(Self::ArgoCd) }
    }

    /// Whether the object has its controller deploy something.
    pub fn deploys(object: &Object) -> bool {
        flux::deploys(object) || argocd::deploys(object)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Flux => "Flux",
            Self::ArgoCd => "Argo CD",
            Self::Helmfile => "helmfile",
        }
    }
}

/// Reads the entries of `include`. It blocks while it renders and fetches.
///
/// It has threads of its own, so that a repository which hangs holds up no other render of the process.
pub fn read_all(includes: &[Written<Include>], request: &Request) -> Result<Vec<Reading>, Diagnostic> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build();
    let threads = threads.map_err(|why| Diagnostic::error(format!("cannot start to read: {why}")).caused_by(why))?;
    let scan = argocd::Scan::default();
    let read_with = |request: &Request| -> Result<Vec<Reading>, _> {
        threads.install(|| includes.iter().map(|include| read(include, request, &scan)).collect())
    };
    let readings = read_with(request)?;
    if !readings.iter().any(|reading| reading.has_met_side_branch) {
        return Ok(readings);
    }
    // A branch that documents name is an environment's own, and no change that is proposed for the default branch.
    let tree = WorkingTree { under_review: Vec::new(), ..request.tree.clone() };
    read_with(&Request { tree: &tree, cache: request.cache.clone(), stop: request.stop.clone(), ..*request })
}

fn read(include: &Written<Include>, request: &Request, scan: &argocd::Scan) -> Result<Reading, Diagnostic> {
    let reader = Reader::new(include, request)?;
    let mut reading = match (&include.flux, &include.argocd, &include.helmfile) {
        (Some(directory), ..) => flux::read(&reader, directory),
        (_, Some(source), _) => argocd::read(&reader, source.spelt_out(), scan),
        (.., path) => helmfile::read(&reader, path.as_deref().unwrap_or_default()),
    };
    reading.warnings.extend(reader.warnings());
    reading.has_met_side_branch = reader.has_met_side_branch.into_inner();
    for app in &mut reading.apps {
        reading.is_partial |= !app.problems.is_empty();
        app.conclude();
        reading.warnings.append(&mut app.warnings);
    }
    Ok(reading)
}
