//! One connection for each context, made when it is first needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_engine::{BearerToken, Cluster, Connection, Endpoint};
use windlass_manifest::Diagnostic;
use windlass_plan::{App, NameMask};

use crate::Unit;

/// How long a failure to connect is remembered, so that the apps of a cluster which is away share one attempt.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(10);

/// The connections of a process. Clones share them.
#[derive(Clone)]
pub struct Clusters {
    /// How to connect. Its context is used for the targets that name none.
    connection: Connection,
    /// The namespace of the targets that name none, if the user has given one.
    pub namespace: Option<String>,
    contexts: Arc<Mutex<HashMap<Key, Arc<Context>>>>,
    mask: NameMask,
}

/// A context, and the user that is impersonated in it.
type Key = (Option<String>, Option<String>);

/// What is known of one context of the kubeconfig.
#[derive(Default)]
struct Context {
    endpoint: Mutex<Option<Endpoint>>,
    last_attempt: tokio::sync::Mutex<Option<Attempt>>,
}

struct Attempt {
    result: Result<Cluster, Diagnostic>,
    ended: Instant,
}

/// An app on a cluster that has been reached.
#[derive(Clone)]
pub struct Location {
    pub cluster: Cluster,
    pub app: App,
}

impl Clusters {
    pub fn new(connection: Connection, namespace: Option<String>) -> Self {
        Self { connection, namespace, contexts: Arc::default(), mask: NameMask::default() }
    }

    /// The same connections, whose handles teach `mask` the secret values that they meet in names.
    pub fn masking(&self, mask: &NameMask) -> Self {
        Self { mask: mask.clone(), ..self.clone() }
    }

    /// The same connections, for apps that name their own context and namespace.
    pub fn without_defaults(&self) -> Self {
        Self { connection: Connection { context: None, ..self.connection.clone() }, namespace: None, ..self.clone() }
    }

    /// New connections to the same clusters, which use nothing but `token` to prove who they are.
    pub fn with_token(&self, token: String) -> Self {
        Self::new(Connection { token: Some(BearerToken(token)), ..self.connection.clone() }, self.namespace.clone())
    }

    /// Masks a problem that a handle of these has met.
    pub fn masked(&self, problem: &Diagnostic) -> Diagnostic {
        self.mask.diagnostic(problem)
    }

    pub(crate) fn mask(&self) -> &NameMask {
        &self.mask
    }

    /// The context of the targets that name none, if the user has given one.
    pub fn given_context(&self) -> Option<&str> {
        self.connection.context.as_deref()
    }

    /// How long a lock of this process outlasts it.
    pub fn lock_duration(&self) -> Duration {
        self.connection.lock_timings.duration
    }

    pub(crate) fn connection(&self, context: Option<&str>) -> Connection {
        Connection { context: context.or(self.given_context()).map(String::from), ..self.connection.clone() }
    }

    fn context(&self, name: Option<&str>, account: Option<&str>) -> Arc<Context> {
        let name = name.or(self.given_context()).map(String::from);
        self.contexts.lock().entry((name, account.map(String::from))).or_default().clone()
    }

    pub async fn get(&self, context: Option<&str>) -> Result<Cluster, Diagnostic> {
        self.get_as(context, None).await
    }

    /// Connects as `account`, if that is given.
    pub(crate) async fn get_as(&self, context: Option<&str>, account: Option<&str>) -> Result<Cluster, Diagnostic> {
        let known = self.context(context, account);
        let connection = Connection { account: account.map(String::from), ..self.connection(context) };
        let mut last = known.last_attempt.lock().await;
        let attempt = match last.take() {
            Some(attempt) if attempt.result.is_ok() || attempt.ended.elapsed() < FAILURE_STANDS_FOR => attempt,
            _ => Attempt { result: connection.open().await, ended: Instant::now() },
        };
        let cluster = last.insert(attempt).result.clone()?;
        Ok(cluster.masking(&self.mask))
    }

    /// Connects to the unit's cluster, and names its app there.
    pub async fn locate(&self, unit: &Unit) -> Result<Location, Diagnostic> {
        let cluster = self.get_as(unit.context.as_deref(), unit.account.as_deref()).await?;
        let app = self.app_of(unit, cluster.default_namespace())?;
        Ok(Location { cluster, app })
    }

    /// The unit's app. Its namespace is the file's, else the user's, else `of_context`.
    pub(crate) fn app_of(&self, unit: &Unit, of_context: &str) -> Result<App, Diagnostic> {
        App::new(&unit.app, unit.namespace.as_deref().or(self.namespace.as_deref()).unwrap_or(of_context))
    }

    /// The unit's app, by the kubeconfig alone.
    pub fn app_by_kubeconfig(&self, unit: &Unit) -> Result<App, Diagnostic> {
        let endpoint = if unit.namespace.is_none() { self.endpoint(unit) } else { None };
        self.app_of(unit, endpoint.as_ref().map_or("default", |endpoint| &endpoint.default_namespace))
    }

    /// Where the kubeconfig sends the unit. This makes no request, so a cluster that is away does not delay it.
    pub(crate) fn endpoint(&self, unit: &Unit) -> Option<Endpoint> {
        let known = self.context(unit.context.as_deref(), None);
        let mut endpoint = known.endpoint.lock();
        if endpoint.is_none() {
            *endpoint = self.connection(unit.context.as_deref()).endpoint().ok();
        }
        endpoint.clone()
    }
}
