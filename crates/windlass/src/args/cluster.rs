//! The arguments that say which cluster, and how to reach it.

use std::path::PathBuf;
use std::time::Duration;

use windlass_deploy::{Clusters, Connection, LockTimings};
use windlass_formats::parse_duration;

#[derive(Clone, Default, clap::Args)]
pub struct ClusterArgs {
    /// The app's namespace, and that of objects that name none [default: the context's]
    #[arg(short, long, value_name = "NAME", help_heading = "Cluster")]
    pub namespace: Option<String>,

    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,

    /// The kubeconfig to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,

    /// Act as this user
    #[arg(long = "as", value_name = "USER", help_heading = "Cluster")]
    as_user: Option<String>,

    /// With --as, act as a member of this group
    #[arg(long = "as-group", value_name = "GROUP", requires = "as_user", help_heading = "Cluster")]
    as_groups: Vec<String>,

    /// How long one request may go unanswered; a server that is away is waited for three times as long [default: 15s]
    #[arg(long, value_parser = parse_request_timeout, value_name = "DURATION", help_heading = "Cluster")]
    request_timeout: Option<Duration>,

    /// How long an app's lock outlasts a run that was killed [default: 15s]
    #[arg(long, hide = true, env = "WINDLASS_LOCK_DURATION", value_parser = parse_lock_duration)]
    lock_duration: Option<Duration>,
}

fn parse_request_timeout(text: &str) -> Result<Duration, String> {
    parse_seconds_from(1, text)
}

fn parse_lock_duration(text: &str) -> Result<Duration, String> {
    parse_seconds_from(2, text)
}

/// Reads a duration from `least` seconds to an hour.
fn parse_seconds_from(least: u64, text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text)?;
    if (least..=3600).contains(&duration.as_secs()) {
        Ok(duration)
    } else {
        Err(format!("it must be from {least}s to 1h"))
    }
}

impl ClusterArgs {
    /// The connections that the flags describe. The context and the namespace are those of the apps that name none.
    pub fn clusters(&self) -> Clusters {
        let connection = Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_groups.clone(),
            account: None,
            token: None,
            request_timeout: self.request_timeout,
            lock_timings: self.lock_duration.map(LockTimings::lasting).unwrap_or_default(),
        };
        Clusters::new(connection, self.namespace.clone())
    }
}
