//! What an agent is told to follow, and the names that it has from that.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use windlass_fetch::address::place;
use windlass_plan::{AgentSource, ClusterIdentity};

#[derive(Clone)]
pub struct Settings {
    pub repository: String,
    pub reference: String,
    /// The project's file or its directory, within the repository.
    pub path: PathBuf,
    pub interval: Duration,
    /// How often an app is rendered and planned though nothing is known to have changed.
    pub resync: Duration,
    /// The timeout of the apps that have none of their own.
    pub timeout: Duration,
    /// The settling time of the apps that have none of their own.
    pub settle: Duration,
    /// If any apps are given, the agent runs only these.
    pub apps: Vec<String>,
    /// If any targets are given, the agent runs only these.
    pub targets: Vec<String>,
    /// What a push has to be signed with, if anything.
    pub webhook_secret: Option<String>,
}

impl Settings {
    /// What the records of its apps call this agent: its repository, without credentials.
    pub(crate) fn name(&self) -> String {
        place(&self.repository, Path::new(""))
    }

    /// What the names of its commit statuses begin with. It has all that tells two agents of one repository apart.
    pub(crate) fn status_name(&self) -> String {
        let reference = self.reference.strip_prefix("refs/heads/").unwrap_or(&self.reference);
        let reference = Some(reference).filter(|it| !["HEAD", "main", "master"].contains(it));
        let path = self.project_path().iter().filter_map(OsStr::to_str).filter(|it| ![".", "/"].contains(it));
        let apps = Vec::from_iter(BTreeSet::from_iter(self.apps.iter().map(String::as_str))).join(",");
        let apps = Some(apps.as_str()).filter(|apps| !apps.is_empty());
        Vec::from_iter(["windlass"].into_iter().chain(reference).chain(path).chain(apps)).join("/")
    }

    fn project_path(&self) -> &Path {
        let is_usual_file = windlass_deploy::Project::is_file_name(&self.path);
        if is_usual_file { self.path.parent().unwrap_or(&self.path) } else { &self.path }
    }

    /// What this agent follows, and where its Leases are. Two spellings of one branch or project give the same.
    pub(crate) fn source(&self, cluster: ClusterIdentity, namespace: &str) -> AgentSource {
        let reference = self.reference.strip_prefix("refs/heads/").unwrap_or(&self.reference);
        AgentSource {
            place: place(&self.repository, self.project_path()),
            reference: reference.into(),
            cluster,
            namespace: namespace.into(),
            may_be_gone: false,
        }
    }
}
