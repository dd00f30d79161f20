//! Finds the cluster and the credentials as kubectl does.
//!
//! kube has a loader and a TLS client of its own, but they refuse much that kubectl takes, and their errors quote
//! secrets. So it is handed a finished client.
//!
//! `kubeconfig` and `entries` say where to go and as whom. `credentials` gets what proves that, with `plugin` and `oidc`.
//! `client` sends requests with it, over the connections of `dial` and `tls`.

mod address;
mod client;
mod credentials;
mod dial;
mod encoding;
mod entries;
mod kubeconfig;
mod oidc;
mod plugin;
mod pod;
mod proxy;
pub(super) mod tls;

use std::path::PathBuf;
use std::time::Duration;

use futures::future::BoxFuture;
use windlass_manifest::{Diagnostic, ErrorKind};

use super::Cluster;
use super::transport::Failure;
use crate::lease::LockTimings;
use entries::{Impersonation, Server, User};
use kubeconfig::Kubeconfigs;

/// The name of the context that stands for a pod's own service account.
pub(super) const IN_CLUSTER: &str = "in-cluster";

/// Which cluster to connect to, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    /// A service account's user. It is impersonated alone, without the groups that a flag or the kubeconfig names.
    pub account: Option<String>,
    /// A bearer token that takes the place of all credentials of the kubeconfig.
    pub token: Option<BearerToken>,
    /// How long a request may go unanswered. The default is 15 s.
    pub request_timeout: Option<Duration>,
    pub lock_timings: LockTimings,
}

#[derive(Clone)]
pub struct BearerToken(pub String);

impl std::fmt::Debug for BearerToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(windlass_plan::HIDDEN)
    }
}

/// Where a [`Connection`] leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The API server's URL, as [`Cluster::server`] gives it.
    pub server: String,
    pub default_namespace: String,
}

/// A context, with the entries that it names.
struct Context {
    name: String,
    namespace: String,
    server: Server,
    user: User,
}

impl Connection {
    /// Connects, and learns which kinds the cluster serves. Every error is of the kind [`ErrorKind::Unreachable`].
    pub fn open(&self) -> BoxFuture<'_, Result<Cluster, Diagnostic>> {
        Box::pin(async move { self.connect().await.map_err(|error| error.of_kind(ErrorKind::Unreachable)) })
    }

    /// Reads where the connection leads from the kubeconfig alone, with no network and no credential plugin.
    pub fn endpoint(&self) -> Result<Endpoint, Diagnostic> {
        let context = self.context()?;
        Ok(Endpoint { server: context.server.address.to_string(), default_namespace: context.namespace })
    }

    async fn connect(&self) -> Result<Cluster, Diagnostic> {
        let Context { name, namespace, server, mut user } = self.context()?;
        match &self.token {
            // No credential is sent in the clear, so the server would take the token's owner for somebody else.
            Some(_) if !server.address.has_tls() => {
                return Err(Diagnostic::error("a token cannot be used with a cluster that is reached without TLS"));
            }
            Some(BearerToken(token)) => user = User { token: Some(token.clone()), ..User::default() },
            None => self.impersonate(&mut user.impersonation)?,
        }
        let address = server.address.to_string();
        let proxy = server.proxy.as_ref().map(ToString::to_string);
        let client = client::build(server, user, namespace)
            .await
            .map_err(|why| Diagnostic { message: format!("cannot use the context {name}: {}", why.message), ..why })?;
        let cluster = Cluster::new(self, client, name, address);
        cluster.discover().await.map_err(|failure| explain(&cluster, proxy, failure))?;
        Ok(cluster)
    }

    fn context(&self) -> Result<Context, Diagnostic> {
        let kubeconfigs = Kubeconfigs::load(self.kubeconfig.as_deref())?;
        let chosen = self.context.as_deref().filter(|name| !name.is_empty()).or(kubeconfigs.current_context());
        let Some(name) = chosen else { return pod::context() };
        let context = kubeconfigs.entry("context", name)?;
        let namespace = context.text("namespace")?;
        let cluster = context.text("cluster")?.unwrap_or_default();
        let server = match kubeconfigs.entry("cluster", &cluster) {
            // In a pod, a context may do no more than choose a namespace.
            Err(_) if cluster.is_empty() && pod::is_inside() => {
                let own = pod::context()?;
                return Ok(Context { namespace: namespace.unwrap_or(own.namespace), ..own });
            }
            found => found?.server()?,
        };
        let user = context.text("user")?.unwrap_or_default();
        let user = match kubeconfigs.entry("user", &user) {
            Err(_) if user.is_empty() || !server.address.has_tls() => User::default(),
            found => found?.user()?,
        };
        Ok(Context { name: name.into(), namespace: namespace.unwrap_or("default".into()), server, user })
    }

    /// Applies `--as` and `--as-group`. Each flag replaces its own field of the kubeconfig, and leaves the other.
    fn impersonate(&self, whom: &mut Impersonation) -> Result<(), Diagnostic> {
        if let Some(account) = &self.account {
            *whom = Impersonation { user: Some(account.clone()), ..Impersonation::default() };
            return Ok(());
        }
        if let Some(name) = self.as_user.as_ref().filter(|name| !name.is_empty()) {
            whom.user = Some(name.clone());
        }
        if !self.as_groups.is_empty() {
            whom.groups = self.as_groups.clone();
        }
        if whom.user.is_none() && !whom.groups.is_empty() {
            return Err(Diagnostic::error("a group cannot be impersonated without a user").hint("add --as USER"));
        }
        Ok(())
    }
}

/// Describes the failure of the first request to a cluster.
fn explain(cluster: &Cluster, proxy: Option<String>, failure: Failure) -> Diagnostic {
    let context = cluster.context();
    let server = cluster.server();
    let error = if matches!(failure.rejection.code, 401 | 403) {
        Diagnostic::error(format!("the cluster at {server} refuses the credentials of the context {context}"))
            .hint("log in again, or choose other credentials with --context")
    } else {
        let route = proxy.map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default();
        let hint = if failure.is_bad_certificate() {
            "check the context's server and certificate-authority; a rebuilt cluster needs a new kubeconfig"
        } else {
            "check that the cluster is running, or choose another with --context"
        };
        Diagnostic::error(format!("the context {context} cannot reach the cluster at {server}{route}")).hint(hint)
    };
    Diagnostic { cause: failure.cause, ..error.note(failure.rejection.message) }
}
