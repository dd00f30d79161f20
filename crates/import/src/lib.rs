//! Reads the documents of Flux, Argo CD and helmfile as apps.

mod app;
mod request;

use windlass_formats::Written;
use windlass_formats::project::Include;
use windlass_manifest::Diagnostic;

pub use app::{App, Behaviour, Document, Hold, ServiceAccount, app_name};
pub use request::{Access, Live, Request, WorkingTree};

/// What one entry of `include` gives.
#[derive(Default)]
pub struct Reading {
    /// A document that fails is among them, with its problems. So is the entry itself, if it cannot be read.
    pub apps: Vec<App>,
    pub warnings: Vec<Diagnostic>,
}

/// Reads one entry of `include`. It blocks while it renders and fetches.
pub fn read(include: &Written<Include>, _request: &Request) -> Reading {
    Reading { warnings: vec![include.warning("this entry is not read")], ..Reading::default() }
}
