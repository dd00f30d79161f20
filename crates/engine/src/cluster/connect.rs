//! Finds the cluster and the credentials as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use windlass_manifest::Diagnostic;

use super::Cluster;
use super::transport::chain;

#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
}

impl Connection {
    /// Connects, and learns which kinds the cluster serves.
    pub async fn open(&self) -> Result<Cluster, Diagnostic> {
        let (mut config, context) = self.config().await?;
        if self.as_user.is_some() {
            config.auth_info.impersonate = self.as_user.clone();
            config.auth_info.impersonate_groups = Some(self.as_groups.clone());
        }
        config.connect_timeout = Some(Duration::from_secs(10));
        // The client's own retries wait for up to 1,000 s, unseen.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config).map_err(|why| {
            Diagnostic::error(format!("cannot use the credentials of the context {context}: {}", chain(&why)))
        })?;
        let cluster = Cluster::new(client, context, server);
        cluster.discover().await.map_err(|rejection| {
            let (context, server) = (cluster.context(), &cluster.shared.server);
            let (what, hint) = match rejection.code {
                401 | 403 => ("is refused by", "log in again, or choose other credentials with --context"),
                _ => ("cannot reach", "check that the cluster is running, or choose another with --context"),
            };
            Diagnostic::error(format!("the context {context} {what} the cluster at {server}"))
                .note(rejection.message)
                .hint(hint)
        })?;
        Ok(cluster)
    }

    async fn config(&self) -> Result<(Config, String), Diagnostic> {
        let kubeconfig = self.kubeconfig()?;
        let Some(context) =
            self.context.clone().or_else(|| kubeconfig.current_context.clone()).filter(|it| !it.is_empty())
        else {
            let config = Config::incluster().map_err(|_| {
                Diagnostic::error("no cluster is configured: there is no current context, and this is not a pod")
                    .hint("set KUBECONFIG, pass --kubeconfig or --context, or start one with `windlass sandbox up`")
            })?;
            return Ok((config, "in-cluster".into()));
        };
        if !kubeconfig.contexts.iter().any(|known| known.name == context) {
            let known = kubeconfig.contexts.iter().map(|known| known.name.as_str());
            let error = Diagnostic::error(format!("the kubeconfig has no context {context}"));
            return Err(error.hint("see `kubectl config get-contexts`").suggest(&context, known));
        }
        let options = KubeConfigOptions { context: Some(context.clone()), ..Default::default() };
        match Config::from_custom_kubeconfig(kubeconfig, &options).await {
            Ok(config) => Ok((config, context)),
            Err(why) => Err(Diagnostic::error(format!("cannot use the context {context}: {}", chain(&why)))),
        }
    }

    /// A file named by the flag must exist; those of `KUBECONFIG` and the default need not.
    fn kubeconfig(&self) -> Result<Kubeconfig, Diagnostic> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let paths: Vec<PathBuf> = match (&self.kubeconfig, listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(&paths).filter(|path| path.exists()).collect(),
            (None, None) => std::env::home_dir()
                .map(|home| home.join(".kube/config"))
                .filter(|it| it.exists())
                .into_iter()
                .collect(),
        };
        paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
            Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|why| {
                // A parser's message goes on to quote the file, which holds credentials.
                let why = chain(&why);
                let cause = why.lines().next().unwrap_or_default();
                Diagnostic::error(format!("cannot read the kubeconfig {}: {cause}", path.display()))
            })
        })
    }
}
