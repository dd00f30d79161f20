//! Reads users' health rules from the project, from flags, and from the sources that those name.
//!
//! | module | reads |
//! |---|---|
//! | `list` | a list as under `health`, which is also Flux's `healthCheckExprs` |
//! | `argocd` | the keys of Argo CD's ConfigMap, and a directory laid out like its `resource_customizations` |
//! | `file` | a file that holds any of those |
//! | `directory` | a directory of such files and scripts |
//! | `text` | where in its file a script starts |

mod argocd;
mod directory;
mod file;
mod list;
mod text;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use list::List;
use parking_lot::Mutex;
use text::FileText;
use windlass_formats::project::{HealthEntry, HealthSource};
use windlass_formats::{MapOr, Written};
use windlass_health::HealthRules;
use windlass_manifest::{Diagnostic, FileName, Node};
use windlass_render::{Cache, Folder, Reads, files};

use crate::Overrides;

type Problems = Vec<Diagnostic>;
type Compiled = OnceLock<Result<List, Problems>>;
type Source = Written<MapOr<HealthSource, String>>;

/// How many files of rules may lead to one another. It also ends a cycle.
const DEEPEST_SOURCE: usize = 4;

/// The `health` lists that hold for a unit: its app's, and then its project's. A clone shares what has been compiled.
#[derive(Clone, Default)]
pub(crate) struct DeclaredRules {
    lists: Vec<Arc<DeclaredList>>,
    /// The text of the project's file.
    text: Arc<str>,
    /// The files and directories that have been read. A checkout has a path of its own for each commit.
    read_before: Arc<Mutex<HashMap<PathBuf, Arc<Compiled>>>>,
}

/// One `health` list. It is compiled when a plan needs it, so that a broken rule stops only the apps that it is for.
struct DeclaredList {
    entries: Vec<Written<HealthEntry>>,
    /// The keys of Argo CD's ConfigMap, which stand in place of the entries.
    scripts: Option<Arc<Node>>,
    compiled: Compiled,
    digest: OnceLock<u64>,
}

impl DeclaredList {
    fn new(entries: &[Written<HealthEntry>], scripts: Option<Arc<Node>>) -> Arc<Self> {
        Arc::new(Self { entries: entries.to_vec(), scripts, compiled: OnceLock::new(), digest: OnceLock::new() })
    }

    fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            format!("{:?}", (&self.entries, &self.scripts)).hash(&mut hasher);
            hasher.finish()
        })
    }

    fn compile(&self, text: FileText) -> Result<List, Problems> {
        match &self.scripts {
            Some(scripts) => argocd::read_settings(scripts, text, FileName::new("argocd-cm")).map(List::of_rules),
            None => List::compile(&self.entries, text),
        }
    }
}

impl DeclaredRules {
    pub fn of_project(entries: &[Written<HealthEntry>], text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }.under(entries)
    }

    /// These rules, with `entries` before them.
    pub fn under(&self, entries: &[Written<HealthEntry>]) -> Self {
        let mut declared = self.clone();
        if !entries.is_empty() {
            declared.lists.insert(0, DeclaredList::new(entries, None));
        }
        declared
    }

    /// These rules, with `entries` after them and before any scripts.
    pub fn over(&self, entries: &[Written<HealthEntry>]) -> Self {
        let mut declared = self.clone();
        if !entries.is_empty() {
            let place = declared.lists.iter().take_while(|list| list.scripts.is_none()).count();
            declared.lists.insert(place, DeclaredList::new(entries, None));
        }
        declared
    }

    /// These rules, with the scripts in the keys of Argo CD's ConfigMap after them.
    pub fn over_scripts(&self, scripts: Option<Arc<Node>>) -> Self {
        let mut declared = self.clone();
        declared.lists.extend(scripts.map(|scripts| DeclaredList::new(&[], Some(scripts))));
        declared
    }

    /// A digest of each list as it is written, without the files that it names.
    pub fn digest(&self) -> Vec<u64> {
        self.lists.iter().map(|list| list.digest()).collect()
    }

    /// All rules in the order in which they win, from those of `--health-rules` on.
    ///
    /// `base` is the directory of the project's file.
    pub async fn read(
        &self,
        base: &Path,
        overrides: &Overrides,
        cache: Cache,
        reads: Reads,
    ) -> Result<HealthRules, Problems> {
        if self.lists.is_empty() && overrides.health_rules.is_empty() {
            return Ok(HealthRules::default());
        }
        let declared = self.clone();
        let base = base.to_owned();
        let overrides = overrides.clone();
        let reading = tokio::task::spawn_blocking(move || declared.read_blocking(&base, &overrides, &cache, &reads));
        reading.await.map_err(|why| Diagnostic::error(format!("reading health rules has ended abnormally: {why}")))?
    }

    pub fn read_blocking(
        &self,
        base: &Path,
        overrides: &Overrides,
        cache: &Cache,
        reads: &Reads,
    ) -> Result<HealthRules, Problems> {
        let mut layers = Vec::new();
        let current_directory = Folder::new(Path::new(""), None, cache.clone())?.noting(reads);
        for path in &overrides.health_rules {
            self.add_path(&current_directory, path, 0, &mut layers)?;
        }
        if !self.lists.is_empty() {
            let folder = Folder::new(base, overrides.confine_to.as_deref(), cache.clone())?.noting(reads);
            for declared in &self.lists {
                let list = declared.compiled.get_or_init(|| declared.compile(FileText::new(&self.text)));
                self.add_list(&list.clone()?, &folder, 0, &mut layers)?;
            }
        }
        Ok(HealthRules::layered(layers))
    }

    /// A list's own rules win over those of its sources, as the user's scripts win over the shipped ones in Argo CD.
    fn add_list(
        &self,
        list: &List,
        folder: &Folder,
        depth: usize,
        layers: &mut Vec<HealthRules>,
    ) -> Result<(), Problems> {
        layers.push(list.rules.clone());
        for source in &list.sources {
            if let Err(mut problems) = self.add_source(source, folder, depth, layers) {
                for problem in &mut problems {
                    problem.position = problem.position.or(source.position());
                }
                return Err(problems);
            }
        }
        Ok(())
    }

    fn add_source(
        &self,
        source: &Source,
        folder: &Folder,
        depth: usize,
        layers: &mut Vec<HealthRules>,
    ) -> Result<(), Problems> {
        if depth > DEEPEST_SOURCE {
            let problem = source.error(format!("sources of health rules lead more than {DEEPEST_SOURCE} deep"));
            return Err(problem.hint("see that no file names itself, directly or through others").into());
        }
        let (git, path) = match &source.value {
            MapOr::Map(HealthSource { git, path }) => (git.as_ref(), path.as_deref().unwrap_or_default()),
            MapOr::Other(path) => (None, path.as_str()),
        };
        match git {
            Some(git) => self.add_path(&folder.check_out(git)?, Path::new(path), depth, layers),
            None if path.is_empty() => Err(source.error("this source of health rules needs a `path` or `git`").into()),
            None => self.add_path(folder, Path::new(path), depth, layers),
        }
    }

    fn add_path(
        &self,
        folder: &Folder,
        path: &Path,
        depth: usize,
        layers: &mut Vec<HealthRules>,
    ) -> Result<(), Problems> {
        let path = folder.locate(path)?;
        // Another unit may have read it already, and then nothing below would note it.
        folder.depend_on(&path);
        let entry = self.read_before.lock().entry(path.clone()).or_default().clone();
        let read = || {
            if path.is_dir() {
                return directory::read(folder, &path);
            }
            file::read(&folder.read_text(&path)?, files::name(&path))
        };
        let home = if path.is_dir() { folder.inside(&path) } else { folder.beside(&path) };
        self.add_list(&entry.get_or_init(read).clone()?, &home, depth + 1, layers)
    }
}

/// Collects every value, or else every problem.
fn all<T>(results: impl IntoIterator<Item = Result<T, Diagnostic>>) -> Result<Vec<T>, Problems> {
    let mut values = Vec::new();
    let mut problems = Vec::new();
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() { Ok(values) } else { Err(problems) }
}

/// Refuses a pattern of kinds that could match nothing, since its rule would be passed over in silence.
fn check_pattern(pattern: &str) -> Result<(), Diagnostic> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-.*?/".contains(c);
    if pattern.chars().all(is_allowed) && pattern.matches('/').count() <= 1 && !pattern.ends_with('/') {
        return Ok(());
    }
    let name = pattern.trim_start_matches('/').escape_debug();
    Err(Diagnostic::error(format!("`{name}` is no GROUP/KIND that a health rule can be for"))
        .hint("give a group without its version, and a kind; `*` stands for any text, and `?` for any character"))
}
