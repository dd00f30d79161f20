//! Keeps credentials fresh that come from a plugin or a token file. A rollout can outlast them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use kube::config::{AuthInfo, ExecConfig};
use kube::{Client, Config};
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tower::BoxError;
use windlass_manifest::Diagnostic;

use super::chain;
use super::plugin::{self, Credential};

const REREAD_FILE: SignedDuration = SignedDuration::from_secs(30);
/// Time for a request to arrive before its credential expires.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// A plugin may answer from its cache until the very end, and is not asked for every request meanwhile.
const LEAST_USE: SignedDuration = SignedDuration::from_secs(1);

pub async fn client(mut config: Config) -> Result<Client, Diagnostic> {
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info = without_secrets(config.auth_info);
    }
    let Some(source) = Source::take_from(&mut config.auth_info) else { return build(config) };
    let (credential, renew_at) = source.fetch().await?;
    let state = Mutex::new(State { client: build(with(&config, &credential))?, credential, renew_at });
    let namespace = config.default_namespace.clone();
    let session = Arc::new(Session { config, source, state });
    Ok(Client::new(tower::service_fn(move |request| session.clone().send(request)), namespace))
}

enum Source {
    TokenFile(String),
    Plugin(Box<ExecConfig>),
}

impl Source {
    /// A token file beats a token, and any credential that is written out beats a plugin.
    fn take_from(user: &mut AuthInfo) -> Option<Self> {
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let plugin = user.exec.take().filter(|_| user.token.is_none() && user.username.is_none() && !has_certificate);
        user.token_file.take().map(Self::TokenFile).or(plugin.map(|plugin| Self::Plugin(plugin.into())))
    }

    /// The credential, and when to fetch it again.
    async fn fetch(&self) -> Result<(Credential, Timestamp), Diagnostic> {
        let shifted = |time: Timestamp, by| time.checked_add(by).unwrap_or(time);
        match self {
            Self::TokenFile(path) => {
                let token = tokio::fs::read_to_string(path).await.map_err(|why| {
                    Diagnostic::error(format!("cannot read the token file {path}: {why}")).hint("log in again")
                })?;
                let credential = Credential { token: Some(token), ..Credential::default() };
                Ok((credential, shifted(Timestamp::now(), REREAD_FILE)))
            }
            Self::Plugin(plugin) => {
                let mut credential = plugin::run(plugin).await?;
                let due = shifted(credential.expiration_timestamp.take().unwrap_or(Timestamp::MAX), -MARGIN);
                Ok((credential, due.max(shifted(Timestamp::now(), LEAST_USE))))
            }
        }
    }
}

struct Session {
    config: Config,
    source: Source,
    state: Mutex<State>,
}

struct State {
    client: Client,
    credential: Credential,
    renew_at: Timestamp,
}

impl Session {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let response = self.current().await.map_err(|why| why.message)?.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.state.lock().await.renew_at = Timestamp::MIN;
        }
        Ok(response)
    }

    /// A certificate belongs to a connection, so a new credential takes a new client.
    async fn current(&self) -> Result<Client, Diagnostic> {
        let mut state = self.state.lock().await;
        if Timestamp::now() >= state.renew_at {
            let (credential, renew_at) = self.source.fetch().await?;
            if credential != state.credential {
                state.client = build(with(&self.config, &credential))?;
            }
            (state.credential, state.renew_at) = (credential, renew_at);
        }
        Ok(state.client.clone())
    }
}

fn with(config: &Config, credential: &Credential) -> Config {
    let mut config = config.clone();
    config.auth_info.token = credential.token.clone().map(Into::into);
    if let (Some(certificate), Some(key)) = (&credential.client_certificate_data, &credential.client_key_data) {
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    config
}

fn build(mut config: Config) -> Result<Client, Diagnostic> {
    let unusable = |why: &str| Diagnostic::error(why).hint("log in again, or choose other credentials with --context");
    if let Some(token) = config.auth_info.token.take() {
        let token = token.expose_secret().trim();
        // kube would panic.
        HeaderValue::from_str(token)
            .map_err(|_| unusable("its token has a line break or a control character in it"))?;
        config.auth_info.token = Some(token.into());
    }
    Client::try_from(config).map_err(|why| unusable(&chain(&why)))
}

/// As with kubectl, no credential is sent in the clear. Such a server, `kubectl proxy` say, has its own.
fn without_secrets(user: AuthInfo) -> AuthInfo {
    let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
    AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..AuthInfo::default() }
}
