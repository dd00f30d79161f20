//! Where the agent sends its notifications and commit statuses.

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

use super::is_variable_name;
use crate::Written;
use crate::reason::Reason;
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
    pub events: Option<Vec<Reason>>,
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

fn is_web_address(text: &str) -> bool {
    let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    rest.is_some_and(|rest| rest.starts_with(|c| c != '/') && !rest.contains(char::is_whitespace))
}

pub(super) fn problems(entry: &Written<Notify>) -> Vec<Diagnostic> {
    let service = entry.service;
    let subject = format!("an entry of the type {}", service.name());
    let mut problems = Vec::new();
    let sources = [&entry.url_from, &entry.token_from, &entry.secret_from].into_iter().flatten();
    for source in sources {
        problems.extend(source.exactly_one("the source of a secret", &["env", "secret"]).err());
        if source.secret.as_ref().is_some_and(|secret| secret.key.is_empty()) {
            problems.push(source.error("`key` is empty").hint("name the key of the Secret that has the value"));
        }
        // What stands there in place of a name may be the secret itself, so it is not quoted.
        if source.env.as_ref().is_some_and(|name| !is_variable_name(name)) {
            problems.push(
                source.error("`env` must be the name of a variable").hint("write it without `$`, as in SLACK_URL"),
            );
        }
    }
    for address in entry.url.iter().chain(&entry.link).filter(|it| !is_web_address(it)) {
        let problem = address.error("this must be an address that begins with https:// or http://");
        let hint = "variables are not filled in here; `urlFrom: {env: NAME}` reads an address from one";
        problems.push(if address.contains('$') { problem.hint(hint) } else { problem });
    }

    let is_bot = service == Service::Slack && entry.channel.is_some() && entry.token_from.is_some();
    if !(service.is_forge() || is_bot) || entry.given(&["url", "urlFrom"]).len() > 1 {
        problems.extend(entry.exactly_one(&subject, &["url", "urlFrom"]).err());
    }
    if service.is_forge() && entry.token_from.is_none() {
        problems.push(entry.error(format!("{subject} needs `tokenFrom`")));
    }
    let error_at = |field, text: String| Diagnostic::error(text).at(entry.node.get(field).and_then(|it| it.position));
    let unused: &[&str] = match service {
        Service::Slack => &["secretFrom"],
        Service::Teams => &["secretFrom", "tokenFrom", "channel"],
        Service::Webhook => &["channel", "link"],
        Service::Github | Service::Gitlab | Service::Gitea => &["secretFrom", "channel", "events"],
    };
    for field in entry.given(unused) {
        problems.push(error_at(field, format!("{subject} takes no `{field}`")).hint("remove it"));
    }
    if entry.events.as_ref().is_some_and(Vec::is_empty) {
        problems.push(
            error_at("events", "`events` is empty, so nothing would be sent".into())
                .hint("leave it out for the usual ones"),
        );
    }
    problems
}
