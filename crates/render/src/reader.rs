//! The one way from a source's path to its contents: within the fence, and through SOPS.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use windlass_fetch::git;
use windlass_manifest::Diagnostic;

use crate::fence::Fence;
use crate::secrets::Secrets;
use crate::sops::{Cleartext, Sops};
use crate::{Cache, Options, Rendered, files};

/// Serves one render. The default reads any file as it stands, as `kustomize build` does.
#[derive(Clone, Default)]
pub(crate) struct Reader {
    pub fence: Fence,
    pub sops: Arc<Sops>,
    pub secrets: Secrets,
    pub cache: Cache,
}

impl Reader {
    /// Runs `render`, and adds what reading has found to its outcome. No message leaves here with a secret in it.
    pub fn serve(
        options: &Options,
        render: impl FnOnce(&Self) -> Result<Rendered, Vec<Diagnostic>>,
    ) -> Result<Rendered, Vec<Diagnostic>> {
        let fence = options.confine_to.as_deref().map(|root| Fence::around(root, "")).transpose()?.unwrap_or_default();
        let secrets = Secrets::default();
        options.variables.iter().for_each(|variables| variables.note_secrets(&secrets));
        let sops = Arc::new(Sops::new(options, secrets.clone()));
        let reader = Self { fence, sops, secrets, cache: options.cache.clone() };
        let mut outcome = reader.sops.conclude(render(&reader));
        match &mut outcome {
            Ok(rendered) => {
                reader.secrets.hide_in(&mut rendered.warnings);
                rendered.secret_values = reader.secrets.all();
            }
            Err(problems) => reader.secrets.hide_in(problems),
        }
        outcome
    }

    pub fn within(&self, fence: Fence) -> Self {
        Self { fence, ..self.clone() }
    }

    pub fn text(&self, path: &Path) -> Result<Cleartext, Diagnostic> {
        self.sops.open(self.text_as_it_stands(path)?, files::name(path))
    }

    pub fn text_as_it_stands(&self, path: &Path) -> Result<String, Diagnostic> {
        self.fence.check(path)?;
        files::read_text(path)
    }

    pub fn bytes(&self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        self.fence.check(path)?;
        self.sops.open_bytes(files::read_bytes(path)?, files::name(path))
    }

    /// The directory of a repository's files, and the fence around it.
    pub fn checkout(&self, repository: &git::Source) -> Result<(PathBuf, Fence), Diagnostic> {
        self.fence.check_address(&repository.url)?;
        let directory = self.cache.checkouts.get(repository.clone(), || repository.check_out())?;
        let fence = Fence::around(&directory, &format!("{}//", repository.shown()))?;
        Ok((directory, fence))
    }
}
