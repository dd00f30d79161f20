//! The files of a repository, and what its sources give without a network or a key.

mod offline;
mod reach;
mod scan;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use windlass_formats::project::Source;
use windlass_formats::{Written, read};
use windlass_import::WorkingTree;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FieldPath, Node, Object, Position};
pub use windlass_render::kustomize::FILE_NAMES as KUSTOMIZATIONS;
use windlass_render::{Declared, Destination, Options, files};

use crate::fields::{Fields, map, when};
use crate::paths;
use offline::OfflineCopy;
pub use reach::Reach;
pub use scan::Scan;

/// All paths are absolute.
pub struct Repository {
    /// Where the project's file goes.
    pub directory: PathBuf,
    /// Where the paths in the controllers' documents start: the directory, or one above it.
    pub root: PathBuf,
    pub scan: Scan,
    pub tree: WorkingTree,
    pub unreadable: Vec<Diagnostic>,
    /// Those that no other uses, with what each reads.
    pub top_kustomizations: BTreeMap<PathBuf, Reach>,
    copy: OfflineCopy,
    sights: RefCell<HashMap<String, Rc<Sight>>>,
}

/// What a local source gives.
#[derive(Default)]
pub struct Sight {
    pub objects: Vec<Object>,
    pub reach: Reach,
    /// Why it does not build.
    pub problem: Option<Diagnostic>,
}

impl Sight {
    /// Whether it renders no more than was seen.
    pub fn is_whole(&self) -> bool {
        self.problem.is_none() && !self.reach.is_remote
    }

    /// Adds the settings without which the source would be refused.
    pub fn permit(&self, source: &mut Node, repository: &Repository) {
        source.put("loadRestrictor", when(self.reach.leaves_directory, "LoadRestrictionsNone"));
        source.put("enableHelm", when(self.reach.inflates_charts, true));
        let home = &repository.directory;
        if source.has("directory") && self.reach.directories.contains(home) && kustomization_in(home).is_none() {
            exclude(source, &paths::relative(&paths::join(home, source.text("path")), &home.join(crate::FILE_NAME)));
        }
    }
}

/// Adds to what a source's `directory` leaves out.
pub fn exclude(source: &mut Node, pattern: &str) {
    let earlier = source.text("directory.exclude");
    let choices = earlier.strip_prefix('{').and_then(|it| it.strip_suffix('}')).filter(|it| !it.contains(['{', '}']));
    let patterns = match choices.unwrap_or(&earlier) {
        "" => pattern.to_owned(),
        earlier => format!("{{{earlier},{pattern}}}"),
    };
    source.set_at(&["directory", "exclude"], patterns);
}

/// A pattern for [`exclude`] that matches this path.
pub fn pattern_for(path: &str) -> String {
    path.replace(['*', '[', ']', '{', '}', ',', '\\'], "?")
}

impl Repository {
    pub fn read(directory: &Path) -> Result<Self, Diagnostic> {
        let unreadable = |why| Diagnostic::error(format!("cannot read the directory {}: {why}", directory.display()));
        directory.read_dir().map_err(unreadable)?;
        let directory = directory.canonicalize().map_err(unreadable)?;
        let (mut scan, unreadable) = Scan::of(&directory);
        let mut tops: BTreeMap<_, _> = scan.kustomizations.iter().map(|it| (it.clone(), Reach::of(it))).collect();
        let used: Vec<PathBuf> = tops
            .iter()
            .flat_map(|(top, reach)| reach.directories.iter().filter(move |it| *it != top))
            .cloned()
            .collect();
        for base in used {
            tops.remove(&base);
        }
        scan.add_outside(&directory, tops.values());
        let tree = WorkingTree::around(&directory);
        Ok(Self {
            root: tree.root.clone(),
            tree,
            copy: OfflineCopy::new()?,
            top_kustomizations: tops,
            sights: RefCell::default(),
            directory,
            scan,
            unreadable,
        })
    }

    /// As the project's file names it.
    pub fn name(&self, path: &Path) -> String {
        paths::relative(&self.directory, path)
    }

    /// Renders a local source of a project as an apply would, but for what is remote or encrypted.
    pub fn look(&self, source: &Node, namespace: &str) -> Rc<Sight> {
        let key = format!("{source:?} {namespace}");
        if let Some(known) = self.sights.borrow().get(&key) {
            return known.clone();
        }
        let reach = Reach::of_source(&self.directory, source);
        let sight = Rc::new(match self.render(source, &reach, namespace) {
            Ok(objects) => Sight { objects, reach, problem: None },
            Err(problems) => Sight { objects: Vec::new(), reach, problem: problems.into_iter().next() },
        });
        self.sights.borrow_mut().insert(key, sight.clone());
        sight
    }

    fn render(&self, source: &Node, reach: &Reach, namespace: &str) -> Result<Vec<Object>, Vec<Diagnostic>> {
        let mut source = source.clone();
        source.put("loadRestrictor", when(reach.leaves_directory, "LoadRestrictionsNone"));
        let source: Written<Source> = read(&source, FieldPath::default())?;
        let base = self.copy.bring(&self.directory, reach)?;
        let namespace = Some(namespace.to_owned()).filter(|it| !it.is_empty());
        let destination = Destination { app: Some("app".to_owned()), namespace, ..Destination::default() };
        let declared = Declared { base: &base, sources: &[source], values_files: &[], values: None };
        let mut objects = declared.render(&Options { destination, ..Options::default() })?.objects;
        objects.retain(|object| !offline::is_stand_in(object));
        Ok(objects)
    }

    /// The files of a directory that do not build alone, each as a pattern for `exclude`.
    pub fn broken_parts(&self, source: &Node, reach: &Reach) -> Vec<(String, Diagnostic)> {
        let top = paths::join(&self.directory, source.text("path"));
        let parts = reach.files.iter().filter(|it| it.starts_with(&top));
        let broken = parts.filter_map(|part| {
            let problem = self.look(&map([("path", self.name(part).into())]), "").problem.clone()?;
            Some((pattern_for(&paths::relative(&top, part)), problem))
        });
        broken.collect()
    }

    /// Whether any file that the source reads has a document that makes a controller deploy something.
    pub fn holds_controller_documents(&self, reach: &Reach) -> bool {
        self.scan.deploying.iter().any(|(file, _)| reach.files.contains(file))
    }

    /// The position as the project's file would name it.
    pub fn place(&self, position: Position) -> Position {
        let file = paths::join(Path::new("/"), &*position.file.text());
        let line = if self.copy.is_rewritten(&file) { 0 } else { position.line };
        Position { file: files::name(Path::new(&self.name(&self.copy.original(&file)))), line }
    }

    /// The same message on every machine.
    pub fn localize(&self, note: Diagnostic) -> Diagnostic {
        let mut message = self.copy.unmentioned(&note.message);
        for above in self.directory.ancestors().take_while(|it| it.starts_with(&self.root) && it.parent().is_some()) {
            let way = if above == self.directory { String::new() } else { self.name(above) + "/" };
            message = message.replace(&format!(" {}/", above.display()), &format!(" {way}"));
        }
        Diagnostic::warning(message).at(note.position.map(|position| self.place(position)))
    }
}

/// The first document of a file, or null. Whoever builds with the file reports what is wrong with it.
pub fn settings(file: &Path) -> Node {
    documents(file).into_iter().next().unwrap_or_default()
}

pub fn documents(file: &Path) -> Vec<Node> {
    let text = file.is_file().then(|| files::read_text(file).ok()).flatten();
    text.and_then(|text| yaml::parse(&text, files::name(file), Dialect::Settings).ok()).unwrap_or_default()
}

pub fn kustomization_in(directory: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().map(|name| directory.join(name)).find(|file| file.is_file())
}

pub fn is_chart(directory: &Path) -> bool {
    directory.join("Chart.yaml").is_file()
}

/// In the order of their names.
pub fn children(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = directory.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}
