//! Flux's Kustomizations and HelmReleases as apps.

mod alerts;
mod chart;
mod kustomization;
mod lockdown;
mod order;
mod overlay;
mod release;
mod source;
mod variables;

pub use alerts::Alert;
use lockdown::Lockdown;
use windlass_formats::Written;
use windlass_formats::project::{Directory, Imported, ReadAs, Source};
use windlass_manifest::{Diagnostic, Object};

use crate::pool::{Given, Pool};
use crate::reader::{Reader, Sight};
use crate::walk::{self, Around, Child, Controller, Visit};
use crate::{App, Document, Hold, Problems, Reading, ServiceAccount, Tool, nodes};

const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
const HELM: &str = "helm.toolkit.fluxcd.io";
const SOURCE: &str = "source.toolkit.fluxcd.io";
const GENERATOR: &str = "source.extensions.fluxcd.io";
const OPERATOR: &str = "fluxcd.controlplane.io";
const NOTIFICATION: &str = "notification.toolkit.fluxcd.io";
const GROUPS: [&str; 7] = [KUSTOMIZE, HELM, SOURCE, GENERATOR, OPERATOR, NOTIFICATION, "image.toolkit.fluxcd.io"];
const OWN_ROLES: [&str; 4] = ["crd-controller", "cluster-reconciler", "flux-edit", "flux-view"];
/// The namespace in which Flux runs, and the name of the source that `flux bootstrap` makes.
const BOOTSTRAP: &str = "flux-system";

pub fn is_document(object: &Object) -> bool {
    GROUPS.contains(&object.group())
}

/// A misspelled kind counts too, so that its app has a problem and does not seem to have gone.
pub fn deploys(object: &Object) -> bool {
    [KUSTOMIZE, HELM].contains(&object.group()) || object.is(OPERATOR, "ResourceSet")
}

/// Whether the object is a part of Flux itself. Its Namespace is not, since other objects may lie there.
fn is_component(object: &Object) -> bool {
    object.label("app.kubernetes.io/part-of") == Some("flux")
        && object.label("app.kubernetes.io/instance").is_some()
        && match object.kind() {
            "CustomResourceDefinition"
            | "Deployment"
            | "Service"
            | "ServiceAccount"
            | "NetworkPolicy"
            | "ResourceQuota" => true,
            "ClusterRole" | "ClusterRoleBinding" => OWN_ROLES.iter().any(|start| object.name().starts_with(start)),
            _ => false,
        }
}

pub fn read(reader: &Reader, directory: &str) -> Reading {
    let mut tree = walk::walk(&Flux { reader, directory }, reader);
    order::link(&mut tree);
    let (documents, skipped) = (tree.documents(), tree.skipped_documents());
    let mut reading = Reading::default();
    for alert in alerts::read(&tree.pool, &documents, reader.home) {
        match alert {
            Ok(alert) => reading.alerts.push(alert),
            Err(warning) => reading.warnings.push(warning),
        }
    }
    let apps = tree.branches.into_iter().map(|branch| branch.app).collect();
    let apps = crate::order::settle(apps, |index, app| index > 0 || !app.is_empty);
    Reading { apps, documents, skipped, ..reading }
}

struct Flux<'a> {
    reader: &'a Reader<'a>,
    /// The entry, relative to the project's file.
    directory: &'a str,
}

impl Controller for Flux<'_> {
    type Heritage = ();
    type Setup = Lockdown;

    fn setup(&self, pool: &Pool) -> Lockdown {
        Lockdown::of(pool)
    }

    fn enter(&self) -> Visit<()> {
        let source = read_as_flux(Source { path: Some(self.directory.into()), ..Source::default() }, String::new());
        let sources = vec![Written::at(source, self.reader.include.position())];
        let app = App { sources, ..self.reader.app_of_entry(Tool::Flux, self.directory, BOOTSTRAP) };
        let mut visit = Visit { app, ..Visit::default() };
        match self.reader.look(&visit.app) {
            Ok(sight) => self.take_apart(&sight, &mut visit, |_| {}),
            Err(problems) => visit.app.problems = problems,
        }
        if visit.children.is_empty() && visit.app.problems.is_empty() {
            let problem = self.reader.include.error("this directory gives no Kustomization and no HelmRelease");
            visit.app.problems.push(problem.hint("name the directory that Flux syncs, such as clusters/prod"));
            visit.app.is_empty = false;
        }
        visit
    }

    fn app_of(&self, child: &Child<()>, _: &Lockdown) -> App {
        let document = child.document();
        let name =
            if document.group() == HELM { format!("{}-release", document.name()) } else { document.name().into() };
        let mut app = self.reader.app(Tool::Flux, &name, Document::of(document));
        app.namespace = document.str_at(&["spec", "targetNamespace"]).and_then(nodes::given).or(app.namespace);
        app.may_be_empty = true;
        app.outlives_its_document = is_switched_off(document, "kustomize.toolkit.fluxcd.io/prune");
        if is_suspended(document) {
            app.hold = Some(Hold::Suspended("it is suspended".into()));
        } else if is_never_applied(document) {
            app.hold = Some(Hold::Suspended("Flux is told not to apply its document".into()));
        }
        app
    }

    fn visit(&self, child: &Child<()>, around: Around<Lockdown>, visit: &mut Visit<()>) -> Result<(), Problems> {
        let document = child.document();
        match (document.group(), document.kind()) {
            (KUSTOMIZE, "Kustomization") => self.kustomization(document, &around, visit),
            (HELM, "HelmRelease") => self.release(document, &around, visit),
            (group @ (KUSTOMIZE | HELM), kind) => {
                let known = if group == HELM { "HelmRelease" } else { "Kustomization" };
                Err(Diagnostic::error(format!("{group} has no kind `{kind}`")).hint(format!("write `{known}`")).into())
            }
            _ => {
                let problem = Diagnostic::error("the templates of a ResourceSet are not expanded");
                Err(problem.hint("write its objects as a Kustomization, or name it under the include's `skip`").into())
            }
        }
    }

    fn syncs_entry(&self, document: &Object, pool: &Pool) -> bool {
        let text = |path: &[&str]| document.str_at(path).unwrap_or_default();
        let name = text(&["spec", "sourceRef", "name"]);
        let mut repositories = pool.of_kind(SOURCE, "GitRepository").filter(|it| it.object.name() == name);
        let is_own =
            |it: &Given| it.object.str_at(&["spec", "url"]).is_some_and(|url| self.reader.request.tree.is_of(url));
        document.group() == KUSTOMIZE
            && (name == BOOTSTRAP || repositories.any(is_own))
            && self.reader.is_entry(text(&["spec", "path"]), self.directory)
    }
}

impl Flux<'_> {
    /// Sorts the objects of a sight into children, what documents refer to, and what the app deploys itself.
    ///
    /// `finish` replaces the variables of an object.
    fn take_apart(&self, sight: &Sight, visit: &mut Visit<()>, finish: impl Fn(&mut Given)) {
        let app = &mut visit.app;
        let mut skip = Vec::from_iter(GROUPS.map(|group| nodes::every(group, None)));
        for object in &sight.objects {
            if is_component(object) {
                skip.push(nodes::only(object));
            } else if !is_document(object) {
                visit.own.push(object.clone());
            }
            let is_setting = object.is("", "ConfigMap") || object.is("", "Secret");
            if !(is_document(object) || is_setting || (is_component(object) && lockdown::locks_down(object))) {
                continue;
            }
            let mut given = self.reader.given(object, sight, app);
            finish(&mut given);
            if deploys(object) {
                visit.children.push(Child { given, elsewhere: None, heritage: () });
            } else {
                // What git says of a revision is held back, and no cluster has the one before.
                if app.is_suspended() && object.group() == SOURCE && object.kind() != "HelmRepository" {
                    given.object.set_at(&["spec", "suspend"], true);
                }
                visit.referable.push(given);
            }
        }
        app.is_empty = visit.own.is_empty() && !sight.is_partial;
        for source in &mut app.sources {
            source.value.skip = skip.clone();
        }
        visit.note_own_objects(sight);
    }
}

/// Says as whom a Kustomization or a HelmRelease is applied. `named` is its `serviceAccountName`.
fn identity_of(document: &Object, named: &str, lockdown: &Lockdown) -> Result<Option<ServiceAccount>, Diagnostic> {
    nodes::refuse(&nodes::field(document, "spec"), "kubeConfig", "include its directory for that cluster instead")?;
    Ok(lockdown.account_of(document, named))
}

/// `ignore` has the rules of the source for the files that it leaves out.
fn read_as_flux(source: Source, ignore: String) -> Source {
    Source {
        directory: Some(Directory { flux: true, ..Directory::default() }),
        imported: Imported { read_as: Some(ReadAs::Flux { ignore }), ..source.imported },
        ..source
    }
}

fn is_suspended(document: &Object) -> bool {
    document.at(&["spec", "suspend"]).and_then(|suspend| suspend.as_bool()) == Some(true)
}

fn is_never_applied(object: &Object) -> bool {
    is_switched_off(object, "kustomize.toolkit.fluxcd.io/reconcile") || has_strategy(object, "ignore")
}

fn has_strategy(object: &Object, strategy: &str) -> bool {
    object.annotation("kustomize.toolkit.fluxcd.io/ssa").is_some_and(|it| it.eq_ignore_ascii_case(strategy))
}

fn is_switched_off(document: &Object, key: &str) -> bool {
    [document.label(key), document.annotation(key)].iter().flatten().any(|it| it.eq_ignore_ascii_case("disabled"))
}

/// Reads a duration as Flux writes it.
fn duration(text: &Written<String>) -> Result<std::time::Duration, Diagnostic> {
    windlass_formats::parse_go_duration(text)
        .ok_or_else(|| text.error("this is no duration").hint("write it like 5m30s"))
}
