//! The clusters that Argo CD would know: the project's, those of cluster Secrets, and its own.

use std::collections::BTreeMap;

use windlass_fetch::address;
use windlass_formats::Written;
use windlass_formats::project::{self, Labels};
use windlass_manifest::{Diagnostic, ErrorKind, Object, Position};
use windlass_render::SOPS_MARK;

use super::SECRET_TYPE;
use crate::nodes::text_under;
use crate::pool::Pool;
use crate::reader::Reader;

const OWN_NAME: &str = "in-cluster";
const OWN_SERVER: &str = "https://kubernetes.default.svc";
/// Starts the address of a cluster that the project gives none. It serves only to find the cluster again.
pub const NO_SERVER: &str = "https://server-not-given.invalid/";

#[derive(Clone)]
pub struct Destination {
    /// What the project calls it. Its Secret may have another name for it.
    pub name: String,
    /// The cluster as generators see it.
    pub known_as: windlass_appset::Cluster,
    /// Its context. It is `None` for the cluster where Argo CD runs, whose context is the include's.
    pub context: Option<String>,
}

/// The cluster of a Secret, and where that is written.
type Described = (Destination, Option<Position>);

pub struct Clusters {
    all: Vec<Destination>,
    /// Why the list may lack a cluster, or be wrong about one.
    doubt: Option<Diagnostic>,
}

impl Clusters {
    pub fn of(reader: &Reader, pool: &Pool, written: &[Object]) -> Self {
        let is_cluster = |secret: &&Object| secret.is("", "Secret") && secret.label(SECRET_TYPE) == Some("cluster");
        let decoded = |secret: &Object| (of_secret(secret), secret.position);
        let sources: [Vec<Described>; 2] = [
            pool.objects().filter(is_cluster).map(decoded).collect(),
            written.iter().filter(is_cluster).map(decoded).collect(),
        ];
        let registered = reader.request.clusters.iter().filter(|cluster| cluster.registered != Some(false));
        let describe = |cluster: &Written<project::Cluster>| {
            let mut listed = declared(cluster, reader.home);
            if let Some(secret) = sources.iter().find_map(|secrets| listed.secret_among(secrets)) {
                listed.fill_in(secret, cluster.server.is_some());
            }
            listed
        };
        let mut clusters = Self { all: registered.map(describe).collect(), doubt: None };
        for secrets in sources {
            clusters.add_secrets(secrets);
        }
        if clusters.all.iter().all(|cluster| cluster.context.is_some()) {
            let known_as =
                windlass_appset::Cluster { name: OWN_NAME.into(), server: OWN_SERVER.into(), ..Default::default() };
            clusters.all.push(Destination { name: OWN_NAME.into(), known_as, context: None });
        }
        clusters
    }

    /// A cluster that is known already, by its name or its server, stays as it is.
    fn add_secrets(&mut self, secrets: Vec<Described>) {
        let known = self.all.len();
        for (cluster, position) in secrets {
            let same = self.all.iter().position(|other| other.is_same_as(&cluster));
            let doubt = match same {
                Some(index) if index < known || self.all[index].known_as == cluster.known_as => continue,
                Some(_) => "two Secrets describe this cluster in different ways",
                None if cluster.known_as.server.contains(SOPS_MARK) => {
                    // Its name is as unreadable, so only the project's own list can stand for it.
                    if known > 0 {
                        continue;
                    }
                    "this Secret of a cluster is encrypted"
                }
                None if cluster.known_as.server.is_empty() => continue,
                None => {
                    self.all.push(cluster);
                    continue;
                }
            };
            let problem = Diagnostic::error(doubt).at(position);
            self.doubt = Some(problem.hint("list the cluster under the project's `clusters`"));
        }
    }

    pub fn for_generators(&self) -> Result<Vec<windlass_appset::Cluster>, Diagnostic> {
        self.doubt.clone().map_or_else(|| Ok(self.all.iter().map(|it| it.known_as.clone()).collect()), Err)
    }

    /// The cluster that a destination names. `within` is the cluster of the document, if that is not Argo CD's own.
    pub fn find(&self, name: &str, server: &str, within: Option<&str>) -> Result<&Destination, Diagnostic> {
        if name.is_empty() == server.is_empty() {
            return Err(Diagnostic::error("a destination needs exactly one of `name` and `server`"));
        }
        let is_own = name == OWN_NAME || is_own_server(server);
        let is_it = |cluster: &&Destination| match (is_own, within) {
            (true, Some(within)) => cluster.name == within,
            (true, None) => cluster.context.is_none(),
            (false, _) if name.is_empty() => cluster.known_as.server == server.trim_end_matches('/'),
            (false, _) => cluster.known_as.name == name || cluster.name == name,
        };
        self.all.iter().find(is_it).ok_or_else(|| {
            let (shown, entry) = match name {
                "" => (address::shown(server), format!("{{name: CONTEXT, server: \"{}\"}}", address::shown(server))),
                _ => (name.to_owned(), format!("{{name: {name}, context: CONTEXT}}")),
            };
            let problem = Diagnostic::error(format!("its destination {shown} is none of the project's clusters"));
            problem.of_kind(ErrorKind::UnknownCluster).hint(format!("add {entry} to `clusters`"))
        })
    }
}

impl Destination {
    fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name
            || self.known_as.name == other.known_as.name
            || self.known_as.server == other.known_as.server
            || (self.context.is_none() && other.context.is_none())
    }

    /// What the Secrets say of this cluster, if they say one thing. A Secret of its name counts before any other.
    fn secret_among(&self, secrets: &[Described]) -> Option<windlass_appset::Cluster> {
        let mut same: Vec<_> = secrets.iter().map(|(cluster, _)| cluster).filter(|it| self.is_same_as(it)).collect();
        if same.iter().any(|it| it.name == self.name) {
            same.retain(|it| it.name == self.name);
        }
        let last = &same.pop()?.known_as;
        same.iter().all(|it| it.known_as == *last).then(|| last.clone())
    }

    /// Takes from its Secret what the project's entry leaves out, so that listing a cluster changes no Application.
    fn fill_in(&mut self, mut secret: windlass_appset::Cluster, has_server: bool) {
        let own = &mut self.known_as;
        secret.labels.append(&mut own.labels);
        secret.annotations.append(&mut own.annotations);
        let is_usable = secret.server.starts_with("http") && is_own_server(&secret.server) == self.context.is_none();
        if has_server || !is_usable {
            secret.server = std::mem::take(&mut own.server);
        }
        if secret.name.contains(SOPS_MARK) {
            secret.name = self.name.clone();
        }
        *own = secret;
    }

    /// Each name and server by which an AppProject may know the cluster.
    pub fn aliases(&self) -> Vec<(String, String)> {
        let own = self.context.is_none().then(|| (OWN_NAME.to_owned(), OWN_SERVER.to_owned()));
        [(self.known_as.name.clone(), self.known_as.server.clone())].into_iter().chain(own).collect()
    }
}

fn is_own_server(server: &str) -> bool {
    let host = server.trim_end_matches('/').trim_end_matches(":443").trim_end_matches(".cluster.local");
    host == OWN_SERVER || host == "https://kubernetes.default"
}

/// `home` is the cluster where Argo CD runs, if the include names one.
fn declared(cluster: &project::Cluster, home: Option<&project::Cluster>) -> Destination {
    let says_own = cluster.server.as_deref().is_some_and(is_own_server);
    let is_own = *cluster.name == OWN_NAME || home.map_or(says_own, |home| *home.name == *cluster.name);
    // That address is how another cluster's own Argo CD would name it, and would lead to the wrong one here.
    let server = match cluster.server.as_ref().filter(|_| is_own || !says_own) {
        Some(server) => server.trim_end_matches('/').to_owned(),
        None if is_own => OWN_SERVER.into(),
        None => format!("{NO_SERVER}{}", *cluster.name),
    };
    let texts = |labels: &Labels| labels.iter().map(|(key, value)| (key.clone(), value.0.clone())).collect();
    let known_as = windlass_appset::Cluster {
        name: cluster.name.value.clone(),
        server,
        project: String::new(),
        labels: texts(&cluster.labels),
        annotations: texts(&cluster.annotations),
        has_secret: true,
    };
    Destination { name: known_as.name.clone(), known_as, context: (!is_own).then(|| cluster.context().to_owned()) }
}

/// The credentials of the Secret are never used. The cluster is reached through the context of its name.
fn of_secret(secret: &Object) -> Destination {
    let text = |key| text_under(secret, key).unwrap_or_default().trim().to_owned();
    let texts = |field| -> BTreeMap<String, String> {
        let entries = secret.entries_at(&["metadata", field]);
        entries.map(|(key, value)| (key.to_string(), value.as_str().unwrap_or_default().to_owned())).collect()
    };
    let known_as = windlass_appset::Cluster {
        name: crate::nodes::given(&text("name")).unwrap_or_else(|| text("server")),
        server: text("server").trim_end_matches('/').into(),
        project: text("project"),
        labels: texts("labels"),
        annotations: texts("annotations"),
        has_secret: true,
    };
    Destination {
        name: known_as.name.clone(),
        context: (!is_own_server(&known_as.server)).then(|| known_as.name.clone()),
        known_as,
    }
}
