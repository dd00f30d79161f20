//! Finds and reads what a kustomization names: each file once, and none outside its directory.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use windlass_fetch::{address, git};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Position, Value};

use super::Result;
use super::fields::Word;
use super::provenance::Origin;
use super::remote;
use crate::io::fence::{self, Fence};
use crate::io::files;
use crate::io::memo::Memo;
use crate::io::reads::Look;
use crate::reader::Reader;
use crate::transforms::sops::Cleartext;

const MAX_LAYERS: usize = 100;

/// The directory of a kustomization.
pub struct Root<'a> {
    /// The directory's absolute path, without links.
    pub real: PathBuf,
    /// The name of the directory in messages.
    pub shown: PathBuf,
    pub origin: Origin,
    pub fence: Fence,
    is_remote: bool,
    pub parent: Option<&'a Root<'a>>,
}

impl Root<'_> {
    /// This directory, and those that include it up to the top.
    pub fn chain(&self) -> impl Iterator<Item = &Root<'_>> {
        std::iter::successors(Some(self), |root| root.parent)
    }
}

pub struct File {
    pub name: FileName,
    location: Location,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Location {
    Disk(PathBuf),
    Web(String),
}

pub enum Entry<'a> {
    File(File),
    Directory(Root<'a>),
}

pub struct Loader {
    unrestricted: bool,
    forbids_remote: bool,
    pub reader: Reader,
    documents: Memo<(Location, bool), Arc<[Node]>>,
    downloads: Memo<String, Arc<[u8]>>,
}

impl Loader {
    pub fn new(options: &super::Options, reader: Reader) -> Self {
        let super::Options { unrestricted, forbids_remote, .. } = *options;
        Self { unrestricted, forbids_remote, reader, documents: Memo::default(), downloads: Memo::default() }
    }

    /// Frees the files that were read in the background, since that need not hold up the caller.
    pub fn discard(self) {
        let documents = self.documents;
        rayon::spawn(move || drop(documents));
    }

    pub fn top(&self, target: &Path) -> Result<Root<'static>> {
        if !target.exists()
            && let Some((repository, path)) = target.to_str().and_then(remote::parse)
        {
            return Ok(Root { origin: Origin::default(), ..self.remote_root(&repository, &path)? });
        }
        let fence = self.reader.fence.clone();
        fence.check(target)?;
        let real = fs::canonicalize(target).map_err(|why| files::unreadable(target, why))?;
        if !real.is_dir() {
            return Err(Diagnostic::error(format!("{} is not a directory", target.display()))
                .hint("name the directory that holds the kustomization"));
        }
        Ok(Root { real, shown: clean(target), origin: Origin::default(), fence, is_remote: false, parent: None })
    }

    /// Finds what an item of `resources` or `components` stands for.
    pub fn entry<'a>(&self, root: &'a Root<'a>, name: &Word) -> Result<Entry<'a>> {
        let repository = remote::parse(name);
        if self.forbids_remote && (remote::is_web(name) || (repository.is_some() && resolve(root, name).is_err())) {
            let problem = Diagnostic::error("Flux is set up with --no-remote-bases, and this lies elsewhere");
            return Err(problem.at(name.position).hint("give it a source and a Kustomization of its own"));
        }
        if remote::is_web(name) {
            let file = web_file(name);
            // A repository's address often serves a web page, so only objects make it a file.
            let objects = || {
                self.documents(&file, Dialect::Kustomize).is_ok_and(|all| all.iter().all(|it| it.as_map().is_some()))
            };
            if repository.is_none() || (!remote::is_surely_git(name) && objects()) {
                return Ok(Entry::File(file));
            }
        }
        let child = match (resolve(root, name), repository) {
            (Ok((real, false)), _) => return self.confined(root, name, real).map(Entry::File),
            (_, Some((repository, path))) => {
                self.remote_root(&repository, &path).map_err(|problem| self.explain(name, problem))?
            }
            (Ok((real, true)), None) => local_root(root, name, real)?,
            (Err(problem), None) => return Err(problem),
        };
        check_cycle(root, &child, name)?;
        Ok(Entry::Directory(Root { parent: Some(root), ..child }))
    }

    /// Chooses the error for an address that git could not fetch. The address may have been meant as a file's, and then
    /// the failure of the download is the one that matters.
    fn explain(&self, name: &Word, from_git: Diagnostic) -> Diagnostic {
        if remote::is_web(name)
            && !remote::is_surely_git(name)
            && let Err(problem) = self.documents(&web_file(name), Dialect::Kustomize)
        {
            return located(problem, name).note(format!("nor is it a repository: {}", from_git.message));
        }
        from_git.at(name.position)
    }

    fn remote_root(&self, repository: &git::Source, path: &str) -> Result<Root<'static>> {
        let (checkout, fence) = self.reader.checkout(repository)?;
        let shown = PathBuf::from(format!("{}//{path}", repository.shown()));
        let real =
            fs::canonicalize(checkout.join(path)).ok().filter(|real| real.is_dir() && real.starts_with(&checkout));
        let real = real.ok_or_else(|| Diagnostic::error(format!("the repository has no directory `{path}`")))?;
        let origin = Origin::in_repository(repository, path);
        Ok(Root { real, shown, origin, fence, is_remote: true, parent: None })
    }

    pub fn file(&self, root: &Root, name: &Word) -> Result<File> {
        if remote::is_web(name) {
            return Ok(web_file(name));
        }
        match resolve(root, name)? {
            (real, false) => self.confined(root, name, real),
            (_, true) => Err(name.error(format!("`{}` is a directory, and a file is needed here", name.text))),
        }
    }

    fn confined(&self, root: &Root, name: &Word, real: PathBuf) -> Result<File> {
        if !real.starts_with(&root.real) && (!self.unrestricted || root.is_remote) {
            let problem = name.error(format!("the file `{}` is outside the kustomization's directory", name.text));
            return Err(match root.is_remote {
                true => problem.note("a remote kustomization may never read such a file"),
                false => problem.hint("move it inside, or pass --load-restrictor LoadRestrictionsNone"),
            });
        }
        root.fence.note(Look::Whole, &real);
        Ok(File { name: files::name(&shown(root, name)), location: Location::Disk(real) })
    }

    pub fn bytes(&self, file: &File) -> Result<Vec<u8>> {
        self.reader.sops.open_bytes(self.bytes_as_they_stand(file)?, file.name)
    }

    fn bytes_as_they_stand(&self, file: &File) -> Result<Vec<u8>> {
        match &file.location {
            Location::Disk(path) => files::read_bytes(path),
            Location::Web(url) => {
                self.reader.cache.check_online(&address::shown(url))?;
                self.reader.note_remote(false);
                Ok(self.downloads.get(url.clone(), || remote::download(url).map(Arc::from))?.to_vec())
            }
        }
    }

    pub fn text(&self, file: &File) -> Result<Cleartext> {
        self.reader.sops.open(self.text_as_it_stands(file)?, file.name)
    }

    fn text_as_it_stands(&self, file: &File) -> Result<String> {
        files::decode(self.bytes_as_they_stand(file)?).map_err(|problem| problem.at(Position::whole_file(file.name)))
    }

    /// Parses a file, once. [`Dialect::Kustomize`] is for a file of objects.
    pub fn documents(&self, file: &File, dialect: Dialect) -> Result<Arc<[Node]>> {
        self.reader.guard.check()?;
        let open = || match dialect {
            Dialect::Kustomize => self.reader.sops.open_objects(self.text_as_it_stands(file)?, file.name),
            _ => self.text(file),
        };
        let parse = || open()?.parse(dialect).map(Arc::from);
        self.documents.get((file.location.clone(), dialect == Dialect::Kustomize), parse)
    }

    /// Returns the first document of a file of settings, or null.
    pub fn settings(&self, root: &Root, name: &Word) -> Result<Node> {
        let documents = self.documents(&self.file(root, name)?, Dialect::Settings).map_err(|it| located(it, name))?;
        Ok(documents.first().cloned().unwrap_or_default())
    }
}

/// Places a problem that has no place of its own.
pub fn located(problem: Diagnostic, name: &Word) -> Diagnostic {
    Diagnostic { position: problem.position.or(name.position), ..problem }
}

/// Parses YAML that stands in a string, with the lines that it has in the file around it.
pub fn parse_inline(text: &str, string: &Word, dialect: Dialect) -> Result<Vec<Node>> {
    let start = string.position.unwrap_or_else(|| Position::whole_file(FileName::new("")));
    // A block starts on the line after its key.
    let offset = if string.contains('\n') { start.line } else { start.line.saturating_sub(1) };
    let shift = |position: Option<Position>| position.map(|at| Position { line: at.line.saturating_add(offset), ..at });
    let mut documents =
        yaml::parse(text, start.file, dialect).map_err(|it| Diagnostic { position: shift(it.position), ..it })?;
    for document in &mut documents {
        move_positions(document, &shift);
    }
    Ok(documents)
}

fn move_positions(node: &mut Node, shift: &impl Fn(Option<Position>) -> Option<Position>) {
    node.position = shift(node.position);
    match &mut node.value {
        Value::Map(map) => {
            for (_, child) in map.iter_mut() {
                move_positions(child, shift);
            }
        }
        Value::List(items) => {
            for child in items.make_mut() {
                move_positions(child, shift);
            }
        }
        _ => {}
    }
}

fn web_file(url: &str) -> File {
    File { name: FileName::new(&address::shown(url)), location: Location::Web(url.to_owned()) }
}

fn shown(root: &Root, name: &str) -> PathBuf {
    if root.is_remote { root.shown.join(name) } else { clean(&root.shown.join(name)) }
}

fn local_root(root: &Root, name: &Word, real: PathBuf) -> Result<Root<'static>> {
    if name.is_empty() || Path::new(&**name).is_absolute() {
        return Err(name.error("a directory must be named by a path that is relative to the kustomization"));
    }
    Ok(Root {
        real,
        shown: shown(root, name),
        origin: root.origin.join(name),
        fence: root.fence.clone(),
        is_remote: root.is_remote,
        parent: None,
    })
}

fn check_cycle(root: &Root, child: &Root, name: &Word) -> Result<()> {
    let chain: Vec<&Root> = root.chain().collect();
    if chain.len() >= MAX_LAYERS {
        return Err(name.error(format!("kustomizations are nested more than {MAX_LAYERS} deep")));
    }
    if let Some(start) = chain.iter().position(|earlier| earlier.real == child.real) {
        let cycle = chain[..=start].iter().rev().chain([&chain[start]]).map(|root| root.shown.display().to_string());
        return Err(
            name.error(format!("kustomizations include each other: {}", cycle.collect::<Vec<_>>().join(" -> ")))
        );
    }
    match chain.iter().find(|earlier| earlier.real.starts_with(&child.real)) {
        Some(inner) => Err(name
            .error(format!("the base `{}` contains {}, which includes it", name.text, inner.shown.display()))
            .hint("kustomize takes that for a cycle; move the base into a directory beside the overlay")),
        None => Ok(()),
    }
}

/// Returns the real path of `name`, and whether it is a directory.
fn resolve(root: &Root, name: &Word) -> Result<(PathBuf, bool)> {
    let path = clean(&root.real.join(&**name));
    if !root.fence.admits(&path) {
        return Err(fence::outside(&address::shown(name)).at(name.position));
    }
    let inspect = || {
        // The root is known to hold no link, which saves most of the system calls.
        let mut is_directory = None;
        for part in path.ancestors().take_while(|part| !root.real.starts_with(part)) {
            let metadata = fs::symlink_metadata(part)?;
            if metadata.is_symlink() {
                return fs::canonicalize(&path).map(|real| (real.is_dir(), real));
            }
            is_directory.get_or_insert(metadata.is_dir());
        }
        Ok((is_directory.unwrap_or(true), path.clone()))
    };
    inspect().map(|(is_directory, real)| (real, is_directory)).map_err(|why| {
        let siblings = path.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
        let siblings: Vec<String> = siblings.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let wanted = path.file_name().unwrap_or_default().to_string_lossy();
        files::unreadable(&shown(root, &address::shown(name)), why)
            .at(name.position)
            .suggest(&wanted, siblings.iter().map(String::as_str))
    })
}

/// Resolves `.` and `..` without looking at the disk.
pub fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match (component, cleaned.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(cleaned.pop()),
            _ => cleaned.push(component),
        }
    }
    if cleaned.as_os_str().is_empty() { PathBuf::from(".") } else { cleaned }
}
