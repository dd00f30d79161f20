//! Argo CD's Applications and ApplicationSets as apps.

mod application;
mod clusters;
mod environment;
mod helm;
mod kustomize;
mod order;
mod projects;
mod sets;
mod settings;
mod source;
mod written;

use std::sync::{Arc, OnceLock};

use clusters::Clusters;
pub use projects::Limits;
use sets::Listings;
use settings::Settings;
use windlass_appset::Sync;
use windlass_formats::Written;
use windlass_formats::project::{Directory, ReadAs, Source};
use windlass_manifest::Object;
use windlass_render::{Kind, kind_of};

use crate::pool::Pool;
use crate::reader::{Reader, Sight};
use crate::walk::{self, Around, Child, Controller, Visit};
use crate::{App, Document, Hold, Problems, Reading, Tool, nodes};

const GROUP: &str = "argoproj.io";
const KINDS: [&str; 3] = ["Application", "ApplicationSet", "AppProject"];
/// The namespace of a document that names none, and that no Application gives one.
const USUAL_NAMESPACE: &str = "argocd";
/// The label that makes a Secret a cluster or a repository of Argo CD.
const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

/// What the documents above say of a document.
#[derive(Clone, Default)]
struct Heritage {
    /// When an Application is synced. It is `None` unless a set has generated it.
    sync: Option<Sync>,
    /// Its set never deletes its Applications, or not their objects.
    is_preserved: bool,
}

/// The search of the working tree for Argo CD's settings. It reads every file, so the includes share one.
#[derive(Default)]
pub struct Scan(OnceLock<written::Found>);

/// What Argo CD is set up with.
struct Setup {
    clusters: Clusters,
    settings: Settings,
}

pub fn is_document(object: &Object) -> bool {
    object.group() == GROUP && KINDS.contains(&object.kind())
}

pub fn deploys(object: &Object) -> bool {
    is_document(object) && object.kind() != "AppProject"
}

/// Whether the object is one by which Argo CD itself is set up.
fn is_setting(object: &Object) -> bool {
    object.is(GROUP, "ArgoCD")
        || (object.is("", "Secret") && object.label(SECRET_TYPE).is_some())
        || (object.is("", "ConfigMap") && object.name() == settings::CONFIG_MAP)
}

pub fn read(reader: &Reader, entry: Written<Source>, scan: &Scan) -> Reading {
    let written = scan.0.get_or_init(|| written::settings(reader));
    let argocd = ArgoCd { reader, entry, listings: Listings::default(), written };
    let mut tree = walk::walk(&argocd, reader);
    order::link(&mut tree.branches);
    projects::mind_unknown(&mut tree, written);
    let (documents, skipped) = (tree.documents(), tree.skipped_documents());
    let settings = Settings::of(&tree.pool, &written.objects);
    let scripts = settings.health_scripts().map(Arc::new);
    let apps = tree.branches.into_iter().map(|branch| App { health_scripts: scripts.clone(), ..branch.app }).collect();
    let has_nothing_to_say = |app: &App| app.is_empty && app.problems.is_empty();
    let stays = |index, app: &App| !(has_nothing_to_say(app) && (index == 0 || app.from.is_set()));
    Reading {
        apps: crate::order::settle(apps, stays),
        documents,
        skipped,
        warnings: settings.warnings,
        ..Reading::default()
    }
}

struct ArgoCd<'a> {
    reader: &'a Reader<'a>,
    entry: Written<Source>,
    listings: Listings,
    /// Argo CD's settings as they are written anywhere in the working tree.
    written: &'a written::Found,
}

impl Controller for ArgoCd<'_> {
    type Heritage = Heritage;
    type Setup = Setup;

    fn setup(&self, pool: &Pool) -> Setup {
        let written = &self.written.objects;
        Setup { clusters: Clusters::of(self.reader, pool, written), settings: Settings::of(pool, written) }
    }

    fn enter(&self) -> Visit<Heritage> {
        let mut source = self.entry.clone();
        let path = source.path.as_ref().filter(|_| !source.is_elsewhere()).map(|it| self.reader.request.base.join(it));
        if path.is_some_and(|path| path.is_dir() && kind_of(&path) == Kind::Plain) {
            source.value.directory.get_or_insert_with(Directory::default);
            source.value.imported.read_as = Some(ReadAs::Files);
        }
        let name = source.path.as_ref().or(source.chart.as_ref()).cloned().unwrap_or_default();
        let app = App { sources: vec![source], ..self.reader.app_of_entry(Tool::ArgoCd, &name, USUAL_NAMESPACE) };
        let mut visit = Visit { app, ..Visit::default() };
        match self.reader.look(&visit.app) {
            Ok(sight) => self.take_apart(&sight, None, &mut visit),
            Err(problems) => visit.app.problems = problems,
        }
        // Argo CD's own settings are read here. Only an Application that holds them deploys them.
        let settings: Vec<_> = visit.own.extract_if(.., |object| is_setting(object)).collect();
        visit.app.is_empty |= visit.own.is_empty() && !settings.is_empty();
        for source in &mut visit.app.sources {
            source.value.skip.extend(settings.iter().map(nodes::only));
        }
        if visit.children.is_empty() && visit.app.problems.is_empty() {
            let problem = self.reader.include.error("this source gives no Application and no ApplicationSet");
            visit.app.problems.push(problem.hint("name what is applied to Argo CD, such as the root Application"));
        }
        visit
    }

    fn app_of(&self, child: &Child<Heritage>, setup: &Setup) -> App {
        let document = child.document();
        let mut app = self.reader.app(Tool::ArgoCd, document.name(), Document::of(document));
        app.namespace = document.str_at(&["spec", "destination", "namespace"]).and_then(nodes::given).or(app.namespace);
        if !app.from.is_set() {
            self.place(&mut app, child, &setup.clusters);
        }
        app.outlives_its_document = child.heritage.is_preserved || sync_options(document).any(forbids_removal);
        if document.annotation("argocd.argoproj.io/skip-reconcile") == Some("true") {
            app.hold = Some(Hold::Suspended("Argo CD is told not to reconcile it".into()));
        }
        app
    }

    fn visit(
        &self,
        child: &Child<Heritage>,
        around: Around<Setup>,
        visit: &mut Visit<Heritage>,
    ) -> Result<(), Problems> {
        if visit.app.from.is_set() {
            self.set(child, around.setup, visit)
        } else {
            self.application(child, &around, visit)
        }
    }

    fn syncs_entry(&self, document: &Object, _: &Pool) -> bool {
        let Some(entry) = self.entry.path.as_deref().filter(|_| !self.entry.is_elsewhere()) else { return false };
        let Some(source) = document.at(&["spec", "source"]) else { return false };
        let text = |field| source.str_at(&[field]).unwrap_or_default();
        // The include reads subdirectories too, and would otherwise lose what this Application does not reach.
        let reaches_all = kind_of(&self.reader.request.base.join(entry)) != Kind::Plain
            || source.at(&["directory", "recurse"]).and_then(|it| it.as_bool()) == Some(true);
        reaches_all && self.reader.request.tree.is_of(text("repoURL")) && self.reader.is_entry(text("path"), entry)
    }
}

impl ArgoCd<'_> {
    /// Sorts the objects of a sight into children, what documents refer to, and what the app deploys itself.
    ///
    /// `elsewhere` is the app's cluster, if that is not the one where Argo CD runs.
    fn take_apart(&self, sight: &Sight, elsewhere: Option<String>, visit: &mut Visit<Heritage>) {
        let app = &mut visit.app;
        for object in &sight.objects {
            if !is_document(object) {
                visit.own.push(object.clone());
            }
            if deploys(object) {
                let given = self.reader.given(object, sight, app);
                visit.children.push(Child { given, elsewhere: elsewhere.clone(), heritage: Heritage::default() });
            } else if is_document(object) || (is_setting(object) && elsewhere.is_none()) {
                visit.referable.push(self.reader.given(object, sight, app));
            }
        }
        let holds_documents = visit.own.len() < sight.objects.len();
        app.may_be_empty |= holds_documents;
        app.is_empty = visit.own.is_empty() && !sight.is_partial && app.managed_namespace.is_none();
        for source in &mut app.sources {
            source.value.skip.extend(KINDS.map(|kind| nodes::every(GROUP, Some(kind))));
        }
        visit.note_own_objects(sight);
    }
}

fn sync_options(object: &Object) -> impl Iterator<Item = &str> {
    object.annotation("argocd.argoproj.io/sync-options").unwrap_or_default().split(',').map(str::trim)
}

fn forbids_removal(option: &str) -> bool {
    matches!(option.split_once('='), Some(("Prune" | "Delete", "false" | "confirm")))
}

/// Whether a name fits one of Argo CD's patterns, in which `*` matches slashes too.
fn fits(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(name)
}
