//! Renders the sources of documents, and reads what lies outside them. Each is done once in a reading.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use regex::bytes::Regex;
use windlass_fetch::address;
use windlass_formats::Written;
use windlass_formats::project::{Cluster, Git, Imported, Include, Place, Source};
use windlass_manifest::{Diagnostic, ErrorKind, Object, ObjectId, Severity};
use windlass_render::kustomize::clean;
use windlass_render::{Declared, Destination, Folder, Options, Origin, Search};

use crate::pool::Given;
use crate::{Access, App, Document, Problems, Request, Tool, app_name};

type LiveAnswer = Result<Option<Object>, String>;

pub struct Reader<'a> {
    pub request: &'a Request<'a>,
    pub include: &'a Written<Include>,
    /// The cluster where the controller would run, if the include names one.
    pub home: Option<&'a Cluster>,
    /// The root of the working tree.
    root: Folder,
    /// Matches the text of every chart that could give one of the controller's documents.
    documents_in_charts: Regex,
    sights: Mutex<HashMap<String, Result<Arc<Sight>, Problems>>>,
    live: Mutex<HashMap<ObjectId, LiveAnswer>>,
    /// The cluster is asked only once it is clear what the documents themselves do not give.
    may_ask: AtomicBool,
    has_wanted_to_ask: AtomicBool,
    /// A document names the branch that is checked out, which is not the default one.
    pub has_met_side_branch: AtomicBool,
    /// The branches of the working tree's own repository that are fetched, although one may be its default.
    doubtful_branches: Mutex<BTreeSet<String>>,
}

/// What the sources of a document give, before any variable is replaced.
pub struct Sight {
    pub objects: Vec<Object>,
    /// A chart that gives no documents has been passed over, so there are more objects.
    pub is_partial: bool,
    secret_values: Arc<BTreeSet<String>>,
    /// Why the encrypted files could not be decrypted.
    why_sealed: Problems,
}

impl<'a> Reader<'a> {
    pub fn new(include: &'a Written<Include>, request: &'a Request<'a>) -> Result<Self, Diagnostic> {
        let is_home = |cluster: &&Written<Cluster>| include.cluster.as_deref() == Some(&cluster.name.value);
        let pattern = match include.flux {
            Some(_) => r"\.toolkit\.fluxcd\.io/",
            None => r#"(?-u)kind"?:\s*["']?(Application|ApplicationSet|AppProject)\b|argocd\.argoproj\.io/secret-type"#,
        };
        Ok(Self {
            request,
            include,
            home: request.clusters.iter().find(is_home).map(|cluster| &cluster.value),
            root: Folder::new(&request.tree.root, request.confine_to, request.cache.clone())?
                .until(request.stop.clone()),
            documents_in_charts: Regex::new(pattern).map_err(|why| Diagnostic::error(why.to_string()))?,
            sights: Mutex::default(),
            live: Mutex::default(),
            may_ask: AtomicBool::new(false),
            has_wanted_to_ask: AtomicBool::new(false),
            has_met_side_branch: AtomicBool::new(false),
            doubtful_branches: Mutex::default(),
        })
    }

    /// An app for a document, on the controller's own cluster.
    pub fn app(&self, tool: Tool, name: &str, from: Document) -> App {
        App {
            name: app_name(name),
            tool,
            namespace: crate::nodes::given(&from.namespace),
            from,
            controller: self.home.map(|cluster| cluster.name.value.clone()),
            cluster: self.home.map(|cluster| cluster.name.value.clone()),
            context: self.home.map(|cluster| cluster.context().to_owned()),
            base: self.request.tree.root.clone(),
            ..App::default()
        }
    }

    /// An app for what the include itself names, which is called after its path.
    pub fn app_of_entry(&self, tool: Tool, path: &str, namespace: &str) -> App {
        let position = self.include.position();
        let from = Document { kind: "Include".into(), namespace: String::new(), name: path.into(), position };
        let name = if path.contains(|c: char| c.is_ascii_alphanumeric()) { path } else { "root" };
        App { namespace: crate::nodes::given(namespace), base: self.request.base.into(), ..self.app(tool, name, from) }
    }

    /// Where a revision of a repository lies.
    pub fn place_of(&self, git: Git) -> Place {
        let tree = self.request.tree;
        if tree.is_side_branch(&git) {
            self.has_met_side_branch.store(true, Ordering::Relaxed);
        }
        if tree.is(&git) {
            return Place::Base;
        }
        let branch = git.reference.as_deref().map(|it| it.trim_start_matches("refs/heads/"));
        if let Some(usual @ ("main" | "master")) = branch.filter(|_| tree.lacks_default_branch && tree.is_of(&git.url))
        {
            self.doubtful_branches.lock().insert(format!("`{usual}` of {}", address::shown(&git.url)));
        }
        Place::Git(git)
    }

    /// The root of a place, which is fetched if it lies elsewhere.
    pub fn folder(&self, place: &Place) -> Result<Folder, Diagnostic> {
        Origin::at(place).map_or_else(|| Ok(self.root.clone()), |origin| self.root.fetch(origin))
    }

    pub fn commit_of(&self, place: &Place) -> Result<Option<String>, Diagnostic> {
        match place {
            Place::Git(git) => self.root.commit_of(git).map(Some),
            Place::Base => Ok(self.request.tree.commit.clone()),
            Place::Oci { .. } | Place::Chart => Ok(None),
        }
    }

    /// Whether a path of the working tree's repository is the one that the include names.
    pub fn is_entry(&self, path: &str, entry: &str) -> bool {
        let named = self.request.tree.root.join(within(path)).canonicalize();
        named.is_ok_and(|named| self.request.base.join(entry).canonicalize().is_ok_and(|entry| entry == named))
    }

    /// Renders the sources of an app, as far as they could give documents.
    pub fn look(&self, app: &App) -> Result<Arc<Sight>, Problems> {
        let sources: Vec<&Source> = app.sources.iter().map(|source| &source.value).collect();
        let key = format!("{:?}", (&app.base, &app.namespace, sources, &app.settings));
        if let Some(known) = self.sights.lock().get(&key) {
            return known.clone();
        }
        let sight = match self.render(app, self.request.access == Access::Full) {
            // Only what needs an encrypted value should fail for want of a key.
            Err(why_sealed) if self.request.access == Access::Full => match self.render(app, false) {
                Ok(sight) => Ok(Sight { why_sealed, ..sight }),
                Err(_) => Err(why_sealed),
            },
            outcome => outcome,
        };
        self.sights.lock().entry(key).or_insert(sight.map(Arc::new)).clone()
    }

    fn render(&self, app: &App, decrypt: bool) -> Result<Sight, Problems> {
        let search = Arc::new(Search { pattern: self.documents_in_charts.clone(), has_passed_over: false.into() });
        let destination = Destination {
            app: Some(app.name.clone()),
            namespace: app.namespace.clone(),
            settings: app.settings.clone(),
            ..Destination::default()
        };
        let options = Options {
            destination,
            decrypt,
            secret_values: app.secret_values.clone(),
            search: Some(search.clone()),
            confine_to: self.request.confine_to.map(Into::into),
            cache: self.request.cache.clone(),
            stop: self.request.stop.clone(),
            ..Options::default()
        };
        let declared = Declared { base: &app.base, sources: &app.sources, values_files: &[], values: None };
        let is_error = |problem: &Diagnostic| problem.severity == Severity::Error;
        let mut rendered = declared.render(&options).map_err(|all| Vec::from_iter(all.into_iter().filter(is_error)))?;
        rendered.objects.retain(|object| !object.is(windlass_formats::GROUP, "Project"));
        Ok(Sight {
            objects: rendered.objects,
            is_partial: search.has_passed_over.load(Ordering::Relaxed),
            secret_values: rendered.secret_values.into(),
            why_sealed: Vec::new(),
        })
    }

    /// An object of a sight of `app`, in the namespace that it would get.
    pub fn given(&self, object: &Object, sight: &Sight, app: &App) -> Given {
        let mut object = object.clone();
        if object.namespace().is_empty() {
            object.set_at(&["metadata", "namespace"], app.namespace.clone().unwrap_or_default());
        }
        let is_sealed = !sight.why_sealed.is_empty() && windlass_render::is_still_encrypted(&object);
        let problems = if is_sealed { sight.why_sealed.clone() } else { Vec::new() };
        Given { grants: app.grants_for(&object), object, secret_values: sight.secret_values.clone(), problems }
    }

    /// Reads an object of the controller's cluster.
    pub fn read_live(&self, id: &ObjectId) -> Result<Option<Object>, Diagnostic> {
        let unknown = |why: &str| {
            let problem = Diagnostic::error(format!("{id:#} is not among the rendered objects, and {why}"));
            problem.of_kind(ErrorKind::Unreachable)
        };
        if !self.may_ask.load(Ordering::Relaxed) {
            self.has_wanted_to_ask.store(true, Ordering::Relaxed);
            return Err(unknown("the cluster has not been asked"));
        }
        let known = self.live.lock().get(id).cloned();
        let answer = known.unwrap_or_else(|| self.request.live.read(self.home.map(Cluster::context), id));
        self.live.lock().entry(id.clone()).or_insert(answer).clone().map_err(|why| unknown(&why))
    }

    /// Lets the cluster be asked from now on. It says whether that can change anything.
    pub fn start_asking(&self) -> bool {
        !self.may_ask.swap(true, Ordering::Relaxed) && self.has_wanted_to_ask.load(Ordering::Relaxed)
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let warn = |branch: &String| {
            let text = format!("{branch} is fetched, since this checkout does not know it to be the default branch");
            self.include
                .warning(text)
                .hint("if the files here are to stand for it, run `git remote set-head origin -a`")
        };
        self.doubtful_branches.lock().iter().map(warn).collect()
    }
}

/// A path as the controllers read it in a repository, where neither a leading `/` nor `..` leads out.
pub fn within(path: impl AsRef<Path>) -> PathBuf {
    clean(&clean(&Path::new("/").join(path)).components().skip(1).collect::<PathBuf>())
}

/// A source for a path in a place.
pub fn source_at(place: &Place, path: impl AsRef<Path>) -> Source {
    let imported = Imported { is_confined: true, ..Imported::default() };
    let source = Source { path: Some(within(path).to_string_lossy().into_owned()), imported, ..Source::default() };
    match place.clone() {
        Place::Git(git) => Source { git: Some(git), ..source },
        Place::Oci { oci, plain_http } => Source { oci: Some(oci), plain_http, ..source },
        Place::Base | Place::Chart => source,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_path_stays_in_its_repository() {
        for (path, want) in [("", "."), ("./a/", "a"), ("/a", "a"), ("../../a", "a"), ("a/../b", "b")] {
            assert_eq!(within(path), Path::new(want), "{path}");
        }
    }
}
