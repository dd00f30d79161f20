//! The limits of an AppProject.

use serde::Deserialize;
use windlass_fetch::address;
use windlass_formats::Written;
use windlass_manifest::{Diagnostic, Object, ObjectId};

use super::clusters::Destination;
use super::{GROUP, Heritage, fits, written};
use crate::pool::Pool;
use crate::walk::{Branch, Tree};
use crate::{Problems, ServiceAccount, nodes};

/// The project that Argo CD makes itself, which allows everything.
const DEFAULT: &str = "default";

/// What an Application may deploy.
#[derive(Debug)]
pub struct Limits {
    name: String,
    /// Copies of the AppProject that differ, as those for several installations do. Any one of them may allow a thing.
    copies: Vec<Written<Project>>,
    /// Each name and server of the Application's cluster.
    cluster: Vec<(String, String)>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    source_repos: Vec<String>,
    destinations: Vec<Place>,
    cluster_resource_whitelist: Vec<Resource>,
    cluster_resource_blacklist: Vec<Resource>,
    namespace_resource_whitelist: Vec<Resource>,
    namespace_resource_blacklist: Vec<Resource>,
    source_namespaces: Vec<String>,
    destination_service_accounts: Vec<Place>,
    sync_windows: Vec<Written<Window>>,
    permit_only_project_scoped_clusters: bool,
    /// That of the AppProject itself, which is where Argo CD runs. It is empty if the file does not say.
    #[serde(skip)]
    namespace: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Place {
    name: String,
    server: String,
    namespace: String,
    default_service_account: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Resource {
    group: String,
    kind: String,
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Window {
    applications: Vec<String>,
    namespaces: Vec<String>,
    clusters: Vec<String>,
    manual_sync: bool,
}

/// What an Application asks of its project.
pub struct Claim<'a> {
    pub application: &'a Object,
    pub repositories: Vec<&'a str>,
    pub cluster: &'a Destination,
    pub namespace: &'a str,
}

/// The project that an Application names.
pub(super) fn named_by(application: &Object) -> &str {
    application.str_at(&["spec", "project"]).filter(|name| !name.is_empty()).unwrap_or(DEFAULT)
}

/// A project that the repository lacks limits nothing. That cannot be told while a source that may hold it has failed.
pub(super) fn mind_unknown(tree: &mut Tree<Heritage>, written: &written::Found) {
    let has_failed =
        |it: &&Branch<Heritage>| !it.app.problems.is_empty() && !it.app.sources.is_empty() && it.own.is_empty();
    let failed = tree.branches.iter().find(has_failed).map(|it| format!("{}, which does not render", it.app.from));
    let unread =
        failed.or(written.problem.as_ref().and_then(|it| Some(format!("{}, which cannot be read", it.position?))));
    let known = tree.pool.objects().chain(&written.objects).filter(|it| it.is(GROUP, "AppProject"));
    let known: Vec<_> = known.map(Object::name).collect();
    for Branch { child, app, .. } in tree.branches.iter_mut().filter(|it| it.app.from.kind == "Application") {
        let name = named_by(child.document());
        if name == DEFAULT || known.contains(&name) || !app.problems.is_empty() {
            continue;
        }
        if let Some(unread) = &unread {
            let problem = Diagnostic::error(format!("its AppProject {name} is not known, and may lie in {unread}"));
            app.problems.push(problem.hint("mend or skip that, or add the AppProject to the repository"));
        } else if !known.is_empty() {
            let warning = Diagnostic::warning(format!("the repository has no AppProject {name}, so none limits this"));
            app.warnings.push(warning.suggest(name, known.iter().copied()));
        }
    }
}

impl Limits {
    /// The limits of the project `name`. There are none if the repository does not have it.
    pub(super) fn of(
        name: &str,
        cluster: &Destination,
        pool: &Pool,
        written: &[Object],
    ) -> Result<Option<Self>, Problems> {
        let rendered: Vec<_> = pool.of_kind(GROUP, "AppProject").filter(|it| it.object.name() == name).collect();
        if let Some(unknown) = rendered.iter().find(|it| !it.problems.is_empty()) {
            return Err(unknown.problems.clone());
        }
        let mut documents: Vec<&Object> = rendered.into_iter().map(|it| &it.object).collect();
        if documents.is_empty() {
            documents = written.iter().filter(|it| it.is(GROUP, "AppProject") && it.name() == name).collect();
        }
        let mut copies = Vec::new();
        for document in documents {
            let mut project: Written<Project> = nodes::spec(document)?;
            project.value.namespace = document.namespace().into();
            copies.push(project);
        }
        Ok((!copies.is_empty()).then(|| Self { name: name.into(), copies, cluster: cluster.aliases() }))
    }

    /// Refuses an Application that its project does not allow. It warns of one that only some copies allow.
    pub(super) fn admit(&mut self, claim: &Claim, pool: &Pool) -> Result<Option<Diagnostic>, Diagnostic> {
        let mut refusals = Vec::new();
        for project in std::mem::take(&mut self.copies) {
            match self.check_claim(&project, claim, pool) {
                Ok(()) => self.copies.push(project),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let Some(refusal) = refusals.into_iter().next() else { return Ok(None) };
        let Some(allowing) = self.copies.first() else { return Err(refusal) };
        let text = format!("only some copies of the AppProject {} allow {}", self.name, claim.application.name());
        Ok(Some(allowing.warning(text).note(refusal.message).hint("remove the copies that are not in use")))
    }

    fn check_claim(&self, project: &Written<Project>, claim: &Claim, pool: &Pool) -> Result<(), Diagnostic> {
        for field in ["signatureKeys", "sourceIntegrity"] {
            nodes::refuse(&project.node, field, "the signatures of commits are not checked")?;
        }
        let own_namespace = claim.application.namespace();
        let is_beside_project = project.namespace.is_empty() || project.namespace == own_namespace;
        if !is_beside_project && !project.source_namespaces.iter().any(|it| fits(it, own_namespace)) {
            return Err(self.refusal(project, &format!("Applications in {own_namespace}"), "sourceNamespaces"));
        }
        let scoped = self.scoped_repositories(pool);
        if let Some(url) = claim.repositories.iter().find(|url| !project.allows_source(url, &scoped)) {
            return Err(self.refusal(project, &format!("the source {}", address::shown(url)), "sourceRepos"));
        }
        let is_scoped = claim.cluster.known_as.project == self.name;
        if !is_scoped
            && (project.permit_only_project_scoped_clusters || !project.allows_place(&self.cluster, claim.namespace))
        {
            let place = format!("the namespace `{}` on {}", claim.namespace, claim.cluster.known_as.name);
            return Err(self.refusal(project, &place, "destinations"));
        }
        match self.windows(project, claim).find(|window| !window.manual_sync) {
            Some(window) => Err(window
                .error("sync windows are not supported, and this one holds for the Application")
                .hint("with `manualSync: true` the app is left to `windlass apply`")),
            None => Ok(()),
        }
    }

    /// The repositories whose Secrets give them to this project.
    fn scoped_repositories(&self, pool: &Pool) -> Vec<String> {
        let secrets = pool.of_kind("", "Secret").map(|it| &it.object);
        let own = secrets.filter(|secret| nodes::text_under(secret, "project").as_ref() == Some(&self.name));
        own.filter_map(|secret| nodes::text_under(secret, "url")).collect()
    }

    fn windows<'a>(&'a self, project: &'a Project, claim: &'a Claim) -> impl Iterator<Item = &'a Written<Window>> {
        let any = |patterns: &[String], name: &str| patterns.iter().any(|pattern| fits(pattern, name));
        project.sync_windows.iter().filter(move |window| {
            any(&window.applications, claim.application.name())
                || any(&window.namespaces, claim.namespace)
                || self
                    .cluster
                    .iter()
                    .any(|(name, server)| any(&window.clusters, name) || any(&window.clusters, server))
        })
    }

    pub(super) fn has_window(&self, claim: &Claim) -> bool {
        self.copies.iter().any(|project| self.windows(project, claim).next().is_some())
    }

    /// The account that syncs to a namespace, if the project names any accounts.
    pub(super) fn account(&self, namespace: &str, of_application: &str) -> Result<Option<ServiceAccount>, Diagnostic> {
        let Some(project) = self.copies.iter().find(|it| !it.destination_service_accounts.is_empty()) else {
            return Ok(None);
        };
        let is_here = |place: &&Place| {
            fits(&place.namespace, namespace) && self.cluster.iter().any(|(_, server)| fits(&place.server, server))
        };
        let Some(place) = project.destination_service_accounts.iter().find(is_here) else {
            return Err(self.refusal(project, &format!("any account for `{namespace}`"), "destinationServiceAccounts"));
        };
        let usual = if namespace.is_empty() { of_application } else { namespace };
        let (namespace, name) =
            place.default_service_account.split_once(':').unwrap_or((usual, &place.default_service_account));
        Ok(Some(ServiceAccount { namespace: namespace.into(), name: name.into() }))
    }

    /// Refuses an object that the project does not allow. Its namespace is empty if it is cluster-scoped.
    pub fn check(&self, id: &ObjectId) -> Result<(), Diagnostic> {
        let mut refusals = Vec::new();
        for project in &self.copies {
            match project.forbidding_field(id, &self.cluster) {
                Some(field) => refusals.push(self.refusal(project, &format!("{id:#}"), field)),
                None => return Ok(()),
            }
        }
        refusals.into_iter().next().map_or(Ok(()), Err)
    }

    fn refusal(&self, project: &Written<Project>, what: &str, field: &str) -> Diagnostic {
        let position = project.node.get(field).and_then(|node| node.position).or(project.position());
        let problem = Diagnostic::error(format!("the AppProject {} does not allow {what}", self.name)).at(position);
        problem.hint(format!("if it should, change its `{field}`"))
    }
}

impl Project {
    fn allows_source(&self, url: &str, scoped: &[String]) -> bool {
        let normal = |text: &str| text.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
        let has = |pattern: &str| pattern == "*" || super::source::fits_path(&normal(pattern), &normal(url));
        let (denials, grants): (Vec<_>, Vec<_>) =
            self.source_repos.iter().chain(scoped).partition(|it| it.starts_with('!'));
        // As in Argo CD, a pattern that denies one thing allows all others.
        denials.iter().all(|it| !has(&it[1..])) && (!denials.is_empty() || grants.iter().any(|it| has(it)))
    }

    fn allows_place(&self, cluster: &[(String, String)], namespace: &str) -> bool {
        let has = |pattern: &str, name: &str| {
            pattern.strip_prefix('!').map_or_else(|| fits(pattern, name), |it| !fits(it, name))
        };
        let denies = |pattern: &str, name: &str| pattern.starts_with('!') && !has(pattern, name);
        let mut is_allowed = false;
        for place in &self.destinations {
            let is_cluster = cluster.iter().any(|(name, server)| has(&place.name, name) || has(&place.server, server));
            let denies_cluster =
                cluster.iter().any(|(name, server)| denies(&place.name, name) || denies(&place.server, server));
            let is_namespace = has(&place.namespace, namespace);
            if (denies_cluster && is_namespace) || (is_cluster && denies(&place.namespace, namespace)) {
                return false;
            }
            is_allowed |= is_cluster && is_namespace;
        }
        is_allowed
    }

    fn forbidding_field(&self, id: &ObjectId, cluster: &[(String, String)]) -> Option<&'static str> {
        let is_it = |it: &Resource| {
            fits(&it.group, &id.group) && fits(&it.kind, &id.kind) && (it.name.is_empty() || fits(&it.name, &id.name))
        };
        let is_in = |list: &[Resource]| list.iter().any(is_it);
        let checks = if id.namespace.is_empty() {
            vec![
                ("clusterResourceWhitelist", is_in(&self.cluster_resource_whitelist)),
                ("clusterResourceBlacklist", !is_in(&self.cluster_resource_blacklist)),
            ]
        } else {
            let listed = &self.namespace_resource_whitelist;
            vec![
                ("namespaceResourceWhitelist", listed.is_empty() || is_in(listed)),
                ("namespaceResourceBlacklist", !is_in(&self.namespace_resource_blacklist)),
                ("destinations", self.allows_place(cluster, &id.namespace)),
            ]
        };
        checks.into_iter().find(|(_, passes)| !passes).map(|(field, _)| field)
    }
}

#[cfg(test)]
mod tests {
    use windlass_manifest::yaml::{self, Dialect};
    use windlass_manifest::{FieldPath, FileName};

    use super::*;

    fn project(text: &str) -> Project {
        let document = &yaml::parse(text, FileName::new("p"), Dialect::Kubectl).unwrap()[0];
        windlass_formats::read_known(document, FieldPath::default()).unwrap()
    }

    #[test]
    fn sources_are_allowed_by_patterns_that_stop_at_slashes() {
        for (patterns, url, want) in [
            ("['*']", "https://a.test/x/y", true),
            ("['https://a.test/x/*']", "https://A.test/x/y.git", true),
            ("['https://a.test/*']", "https://a.test/x/y", false),
            ("['https://a.test/**']", "https://a.test/x/y", true),
            ("['!https://a.test/x/*', '*']", "https://a.test/x/y", false),
            ("[]", "https://a.test/x/y", false),
        ] {
            assert_eq!(project(&format!("sourceRepos: {patterns}")).allows_source(url, &[]), want, "{patterns}");
        }
    }

    #[test]
    fn objects_need_their_kind_and_their_namespace_allowed() {
        let project = project(
            "{destinations: [{server: '*', namespace: '!kube-*'}, {name: eu, namespace: '*'}],
              clusterResourceWhitelist: [{group: '', kind: Namespace, name: 'team-*'}],
              namespaceResourceBlacklist: [{group: '', kind: ResourceQuota}]}",
        );
        for (group, kind, namespace, name, want) in [
            ("", "ConfigMap", "shop", "a", None),
            ("", "ConfigMap", "kube-system", "a", Some("destinations")),
            ("", "ResourceQuota", "shop", "a", Some("namespaceResourceBlacklist")),
            ("", "Namespace", "", "team-a", None),
            ("", "Namespace", "", "other", Some("clusterResourceWhitelist")),
            ("rbac.authorization.k8s.io", "ClusterRole", "", "a", Some("clusterResourceWhitelist")),
        ] {
            let id = ObjectId::new(group, kind, namespace, name);
            assert_eq!(project.forbidding_field(&id, &[("eu".into(), "https://eu".into())]), want, "{id:#}");
        }
    }
}
