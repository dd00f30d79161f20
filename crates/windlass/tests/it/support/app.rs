//! An application of one test's own: a name, a namespace and a directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::query::Query;
use super::{Cluster, Run, WINDLASS, eventually};

pub struct TestApp {
    /// The unique name of both the application and its namespace. Put it into the names of cluster-wide objects.
    pub name: String,
    home: TempDir,
    cluster: Option<Arc<Cluster>>,
}

impl TestApp {
    /// Makes an application on the shared sandbox, with its namespace created.
    pub fn shared() -> Self {
        Self::on(Cluster::shared())
    }

    /// Makes an application whose namespace is created and ready for pods.
    pub fn on(cluster: Arc<Cluster>) -> Self {
        let app = Self::without_namespace(cluster);
        app.cluster().api().create_namespace(&app.name);
        eventually("the namespace has its service account", || app.try_get("serviceaccount/default"));
        app
    }

    /// Makes an application for a first install, whose namespace does not exist yet.
    pub fn without_namespace(cluster: Arc<Cluster>) -> Self {
        Self { cluster: Some(cluster), ..Self::offline() }
    }

    /// Makes an application with no cluster and no kubeconfig.
    pub fn offline() -> Self {
        let home = tempfile::Builder::new().prefix("t-").rand_bytes(10).tempdir().unwrap();
        let name = home.path().file_name().unwrap().to_string_lossy().to_lowercase();
        fs::create_dir(home.path().join("manifests")).unwrap();
        Self { name, home, cluster: None }
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        self.cluster.as_ref().expect("this application is offline")
    }

    /// The current directory and the HOME of every command.
    pub fn dir(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file below [`TestApp::dir`], with `$APP` replaced by [`TestApp::name`].
    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.dir().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.fill(text)).unwrap();
        path
    }

    /// Sets what [`TestApp::plan`] and [`TestApp::apply`] read, in `manifests/app.yaml`.
    pub fn manifests(&self, yaml: &str) -> &Self {
        self.write("manifests/app.yaml", yaml);
        self
    }

    /// Prepares a run of `windlass` with exactly these words, except that `$APP` is replaced.
    pub fn windlass(&self, line: &str) -> Run {
        self.program(WINDLASS).args(&self.fill(line))
    }

    pub fn plan(&self) -> Run {
        self.windlass("plan manifests --app $APP -n $APP")
    }

    pub fn apply(&self) -> Run {
        self.windlass("apply manifests --app $APP -n $APP --yes")
    }

    pub fn delete(&self) -> Run {
        self.windlass("delete $APP -n $APP --yes")
    }

    /// Prepares a run of `kubectl` in the application's namespace.
    pub fn kubectl(&self, line: &str) -> Run {
        let discovery_cache = self.cluster().kubeconfig().with_file_name("kubectl-cache");
        let kubectl = self.program("kubectl").env("KUBECACHEDIR", discovery_cache);
        kubectl.args(&self.fill(&format!("-n $APP {line}")))
    }

    #[track_caller]
    pub fn kubectl_apply(&self, yaml: &str) {
        self.kubectl("apply --validate=false -f -").stdin(self.fill(yaml)).succeeds();
    }

    /// Waits until `kubectl auth can-i` says yes to `question`. The authorizer learns of a new binding only after a moment.
    #[track_caller]
    pub fn wait_until_allowed(&self, question: &str) {
        let is_allowed = || self.kubectl(&format!("auth can-i {question}")).run().code == Some(0);
        eventually("the binding holds", || is_allowed().then_some(()));
    }

    /// Returns the live object, such as `deployment/api`, with its managed fields. A bare kind gives a List.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        match self.query(object) {
            Some(query) => query.answer(&self.cluster().api()).expect(object),
            None => self.kubectl(&format!("get {object} -o json --show-managed-fields")).succeeds().json(),
        }
    }

    /// Returns the live object, or None if it does not exist.
    #[track_caller]
    pub fn try_get(&self, object: &str) -> Option<Value> {
        if let Some(query @ Query::Object(_)) = self.query(object) {
            return query.answer(&self.cluster().api());
        }
        let found = self.kubectl(&format!("get {object} -o json --show-managed-fields --ignore-not-found")).succeeds();
        (!found.stdout.is_empty()).then(|| found.json())
    }

    fn query(&self, object: &str) -> Option<Query> {
        Query::parse(&self.fill(object), &self.name)
    }

    /// Waits until the object exists and has `value` at the JSON pointer, and returns it.
    #[track_caller]
    pub fn wait_for(&self, object: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let what = format!("{object} has {value} at {pointer}");
        eventually(&what, || self.try_get(object).filter(|live| live.pointer(pointer) == Some(&value)))
    }

    /// Prepares a run of any program, in the same environment as `windlass`.
    pub fn program(&self, program: &str) -> Run {
        let run = Run::new(program, self.dir());
        match &self.cluster {
            Some(cluster) => run.env("KUBECONFIG", cluster.kubeconfig()),
            None => run,
        }
    }

    fn fill(&self, text: &str) -> String {
        text.replace("$APP", &self.name)
    }
}
