//! Where the agent sends its notifications and commit statuses.

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

use crate::Written;
use crate::values::{DnsLabel, ObjectName};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Notify {
    #[serde(rename = "type")]
    pub service: Service,
    /// The hook's address. For a forge, the web address of the repository. Default for a forge: the one that is followed.
    pub url: Option<Written<String>>,
    /// In place of `url`, for an address that is a secret.
    pub url_from: Option<Written<SecretSource>>,
    /// The token of a forge or of a Slack bot. A webhook gets it as a bearer token.
    pub token_from: Option<Written<SecretSource>>,
    /// The key that a webhook's requests are signed with.
    pub secret_from: Option<Written<SecretSource>>,
    /// The channel that a Slack bot posts to.
    pub channel: Option<String>,
    /// Default: releases, trouble and its end, and whatever waits for a person.
    pub events: Option<Vec<Event>>,
    /// The address of a shared `windlass ui`, which messages and statuses link to.
    pub link: Option<Written<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Slack,
    Teams,
    Webhook,
    Github,
    Gitlab,
    Gitea,
}

/// Exactly one of `env` and `secret`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSource {
    /// A variable of the agent's environment.
    pub env: Option<String>,
    pub secret: Option<SecretKey>,
}

/// A key of a Secret in the agent's own cluster.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub name: ObjectName,
    pub key: String,
    /// Default: the agent's.
    pub namespace: Option<DnsLabel>,
}

/// The reason of one of the agent's notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum Event {
    Replicas,
    LeaseNotRenewed,
    NewCommit,
    BadCommit,
    FetchFailed,
    FetchRecovered,
    Orphaned,
    WatchFailed,
    Applied,
    Deleted,
    DriftRepaired,
    InSync,
    Warning,
    Refused,
    Failed,
    RolledBack,
    Unhealthy,
    Recovered,
    Waiting,
    AwaitingApproval,
    Suspended,
    CanaryMoved,
    CanaryMeasured,
    CanaryPaused,
    CanaryWithdrawn,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::Teams => "teams",
            Self::Webhook => "webhook",
            Self::Github => "github",
            Self::Gitlab => "gitlab",
            Self::Gitea => "gitea",
        }
    }

    /// Whether it takes commit statuses, and no messages.
    pub fn is_forge(self) -> bool {
        matches!(self, Self::Github | Self::Gitlab | Self::Gitea)
    }
}

pub(super) fn problems(entry: &Written<Notify>) -> Vec<Diagnostic> {
    let service = entry.service;
    let subject = format!("an entry of the type {}", service.name());
    let mut problems = Vec::new();
    let sources = [&entry.url_from, &entry.token_from, &entry.secret_from].into_iter().flatten();
    problems.extend(sources.filter_map(|source| source.exactly_one("this", &["env", "secret"]).err()));
    for address in
        entry.url.iter().chain(&entry.link).filter(|it| !it.starts_with("https://") && !it.starts_with("http://"))
    {
        problems.push(address.error("this address must begin with https:// or http://"));
    }

    let is_bot = service == Service::Slack && entry.channel.is_some() && entry.token_from.is_some();
    if !(service.is_forge() || is_bot) || entry.given(&["url", "urlFrom"]).len() > 1 {
        problems.extend(entry.exactly_one(&subject, &["url", "urlFrom"]).err());
    }
    if service.is_forge() && entry.token_from.is_none() {
        problems.push(entry.error(format!("{subject} needs `tokenFrom`")));
    }
    let unused: &[&str] = match service {
        Service::Slack => &["secretFrom"],
        Service::Teams => &["secretFrom", "tokenFrom", "channel"],
        Service::Webhook => &["channel"],
        Service::Github | Service::Gitlab | Service::Gitea => &["secretFrom", "channel", "events"],
    };
    for field in entry.given(unused) {
        problems.push(entry.error(format!("{subject} takes no `{field}`")).hint("remove it"));
    }
    if entry.events.as_ref().is_some_and(Vec::is_empty) {
        problems
            .push(entry.error("`events` is empty, so nothing would be sent").hint("leave it out for the usual ones"));
    }
    problems
}
