//! Remembers what a unit was rendered from, so that the agent can tell whether another commit has the same.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use windlass_render::{Disk, Fact, Footprint, Look, files};

use super::{Choice, settings};
use crate::checks::{Declarations, Fixed};
use crate::{Prepared, Project};

/// The inputs of one render. It holds paths and a digest, and no content.
pub struct Basis {
    /// What the render has looked at, relative to the root of the checkout.
    looks: Box<[(Look, Box<Path>)]>,
    /// A digest of the unit's settings, and of what each look has found.
    digest: u64,
    asks_cluster: bool,
    declared: Option<Fixed>,
}

/// The files of one commit, with its project. Its methods block while they read.
pub struct Checkout<'a> {
    project: &'a Project,
    /// The directory as the project's paths spell it.
    directory: &'a Path,
    disk: Disk,
    /// A digest of what each look has found. It is `None` where that cannot be told.
    found: HashMap<(Look, Box<Path>), Option<u64>>,
}

impl<'a> Checkout<'a> {
    pub fn new(project: &'a Project, directory: &'a Path) -> Option<Self> {
        Some(Self { project, directory, disk: Disk::new(directory).ok()?, found: HashMap::new() })
    }

    /// The basis of a render of the unit at `index`. There is none if the same files may give another result.
    pub fn basis_of(&mut self, index: usize, prepared: &Prepared, declarations: &Declarations) -> Option<Basis> {
        let unit = &self.project.units[index];
        let Footprint { looks: noted, has_moving_remote, has_chart, asks_cluster, .. } = prepared.reads.take();
        if has_moving_remote || unit.is_departed {
            return None;
        }
        let mut looks = Vec::new();
        for (look, path) in noted {
            let path = PathBuf::from(path);
            match path.strip_prefix(self.directory).or_else(|_| path.strip_prefix(self.disk.root())) {
                Ok(within) => looks.push((look, within.into())),
                // The fence has refused it, whatever lies there.
                Err(_) if look == Look::Kind => {}
                Err(_) => return None,
            }
        }
        let is_fixed = !has_chart && !unit.takes_objects();
        let declared = declarations.as_fixed(index).filter(|_| is_fixed);
        Some(Basis { digest: self.digest(index, &looks)?, looks: looks.into(), asks_cluster, declared })
    }

    /// Chooses the unit at `index` unless it has the inputs of `basis` here. Then `declarations` learns what it declares.
    pub fn judge(&mut self, index: usize, basis: &Basis, declarations: &Declarations) -> Choice {
        let is_same = self.digest(index, &basis.looks) == Some(basis.digest);
        if let Some(declared) = basis.declared.as_ref().filter(|_| is_same) {
            declarations.fix(index, declared.clone());
        }
        if is_same { Choice::of_unchanged(basis.asks_cluster) } else { Choice::Chosen }
    }

    fn digest(&mut self, index: usize, looks: &[(Look, Box<Path>)]) -> Option<u64> {
        let Self { project, disk, found, .. } = self;
        let mut hasher = DefaultHasher::new();
        settings::digest(project, &project.units[index], disk.root()).hash(&mut hasher);
        // Each record names all contexts of the project.
        project.contexts.hash(&mut hasher);
        for key in looks {
            (*found.entry(key.clone()).or_insert_with(|| find(disk, key.0, &key.1)))?.hash(&mut hasher);
        }
        Some(hasher.finish())
    }
}

fn find(disk: &mut Disk, look: Look, path: &Path) -> Option<u64> {
    let root = disk.root().to_owned();
    let (mut hasher, mut is_known) = (DefaultHasher::new(), true);
    disk.examine(look, path, &mut |fact| {
        fact.hash(&mut hasher);
        match fact {
            Fact::Content(file) => {
                is_known &= files::read_bytes(&root.join(file)).map(|it| it.hash(&mut hasher)).is_ok()
            }
            Fact::Unknown => is_known = false,
            Fact::Entry(..) | Fact::Names(..) => {}
        }
    });
    is_known.then(|| hasher.finish())
}
