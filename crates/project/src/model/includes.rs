//! Reads a project's includes, and adds their apps as units.

use windlass_import::Access;
use windlass_manifest::Diagnostic;

use super::Project;
use crate::{Clusters, Overrides};

impl Project {
    /// Reads the includes. Call it once, between [`Project::read`] and any narrowing.
    pub async fn include(self, _: &Clusters, _: &Overrides, _: Access) -> Result<Self, Vec<Diagnostic>> {
        Ok(self)
    }
}
