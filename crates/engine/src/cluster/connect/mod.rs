//! Finds the cluster and the credentials as kubectl does.
//!
//! kube has a loader of its own, but it differs from kubectl's on proxies, token files and credential plugins, and its
//! errors quote secrets. So it is handed a finished configuration.

mod kubeconfig;
mod plugin;
mod proxy;
mod renewal;

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use kube::Config;
use kube::config::AuthInfo;
use windlass_manifest::{Diagnostic, ErrorKind};

use super::Cluster;
use super::transport::{Failure, describe_error};
use crate::lease::LockTimings;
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
    /// How long a request may go unanswered. The default is 15 s.
    pub request_timeout: Option<Duration>,
    pub lock_timings: LockTimings,
}

/// Where a [`Connection`] leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The API server's URL, as [`Cluster::server`] gives it.
    pub server: String,
    pub default_namespace: String,
}

impl Connection {
    /// Connects, and learns which kinds the cluster serves. Every error is of the kind [`ErrorKind::Unreachable`].
    pub async fn open(&self) -> Result<Cluster, Diagnostic> {
        self.connect().await.map_err(|error| error.of_kind(ErrorKind::Unreachable))
    }

    /// Reads where the connection leads from the kubeconfig alone, with no network and no credential plugin.
    pub fn endpoint(&self) -> Result<Endpoint, Diagnostic> {
        let (config, _) = self.config()?;
        Ok(Endpoint { server: without_password(&config.cluster_url), default_namespace: config.default_namespace })
    }

    async fn connect(&self) -> Result<Cluster, Diagnostic> {
        let (mut config, context) = self.config()?;
        self.impersonate(&mut config.auth_info)?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // The client's own retries wait for up to 1,000 s, unseen.
        config.default_retry = false;
        let server = without_password(&config.cluster_url);
        let proxy = config.proxy_url.as_ref().map(without_password);
        let client = renewal::client(config).await.map_err(|why| Diagnostic {
            message: format!("cannot use the context {context}: {}", why.message),
            ..why
        })?;
        let cluster = Cluster::new(self, client, context, server);
        cluster.discover().await.map_err(|failure| explain(&cluster, proxy, failure))?;
        Ok(cluster)
    }

    /// Returns the configuration of the chosen context, and that context's name.
    fn config(&self) -> Result<(Config, String), Diagnostic> {
        let kubeconfigs = Kubeconfigs::load(self.kubeconfig.as_deref())?;
        match self.context.as_deref().filter(|name| !name.is_empty()).or(kubeconfigs.current_context()) {
            Some(context) => Ok((kubeconfigs.config(context)?, context.to_owned())),
            None => Ok((in_cluster()?, IN_CLUSTER.into())),
        }
    }

    /// Applies `--as` and `--as-group`. Each flag replaces its own field of the kubeconfig, and leaves the other.
    fn impersonate(&self, user: &mut AuthInfo) -> Result<(), Diagnostic> {
        if let Some(name) = self.as_user.as_ref().filter(|name| !name.is_empty()) {
            user.impersonate = Some(name.clone());
        }
        if !self.as_groups.is_empty() {
            user.impersonate_groups = Some(self.as_groups.clone());
        }
        if user.impersonate.is_none() && user.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty()) {
            return Err(Diagnostic::error("a group cannot be impersonated without a user").hint("add --as USER"));
        }
        Ok(())
    }
}

fn in_cluster() -> Result<Config, Diagnostic> {
    let mut config = Config::incluster().map_err(|why| {
        let error = Diagnostic::error("no cluster is configured: there is no current context")
            .hint("set KUBECONFIG, pass --kubeconfig or --context, or start one with `windlass sandbox up`");
        match env::var_os("KUBERNETES_SERVICE_HOST") {
            Some(_) => error
                .note(format!("this pod's service account cannot be used: {}", describe_error(&why)))
                .caused_by(why),
            None => error,
        }
    })?;
    let namespace = env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
    config.default_namespace = namespace.unwrap_or_else(|| config.default_namespace.trim().to_owned());
    config.proxy_url = proxy::choose(None, &config.cluster_url)?;
    Ok(config)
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

/// Writes a URL without the user and the password that it may hold.
fn without_password(url: &Uri) -> String {
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    format!("{}://{host}{}", url.scheme_str().unwrap_or_default(), url.path().trim_end_matches('/'))
}

fn parse_url(text: &str, default_scheme: &str) -> Option<Uri> {
    let text = if text.contains("://") { text.to_owned() } else { format!("{default_scheme}://{text}") };
    text.parse::<Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()))
}
