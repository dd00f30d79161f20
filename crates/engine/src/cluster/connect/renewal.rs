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

use super::describe_error;
use super::plugin::{self, Credential};

const REREAD_FILE_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// A credential is renewed this long before it expires, which leaves a request time to arrive.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// A credential is used for at least this long. A plugin may answer from its cache until the very end, and is not to be
/// run for every request meanwhile.
const LEAST_USE: SignedDuration = SignedDuration::from_secs(1);

/// Builds the client for `config`, which fetches its credential again whenever that is due.
pub async fn client(mut config: Config) -> Result<Client, Diagnostic> {
    if config.cluster_url.scheme_str() != Some("https") {
        config.auth_info = without_secrets(config.auth_info);
    }
    let Some(source) = CredentialSource::take_from(&mut config.auth_info) else { return build(config) };
    let (credential, renew_at) = source.fetch().await?;
    let state =
        Mutex::new(CurrentCredential { client: build(with_credential(&config, &credential))?, credential, renew_at });
    let namespace = config.default_namespace.clone();
    let renewing = Arc::new(RenewingClient { config, source, state });
    Ok(Client::new(tower::service_fn(move |request| renewing.clone().send(request)), namespace))
}

enum CredentialSource {
    TokenFile(String),
    Plugin(Box<ExecConfig>),
}

impl CredentialSource {
    /// Takes the source of a credential that has to be renewed out of `user`. A token file beats a token, and any
    /// credential that is written out beats a plugin.
    fn take_from(user: &mut AuthInfo) -> Option<Self> {
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let is_written_out = user.token.is_some() || user.username.is_some() || has_certificate;
        let plugin = user.exec.take();
        if let Some(path) = user.token_file.take() {
            return Some(Self::TokenFile(path));
        }
        if is_written_out {
            return None;
        }
        Some(Self::Plugin(Box::new(plugin?)))
    }

    /// Returns the credential, and when to fetch it again.
    async fn fetch(&self) -> Result<(Credential, Timestamp), Diagnostic> {
        let shifted = |time: Timestamp, by| time.checked_add(by).unwrap_or(time);
        match self {
            Self::TokenFile(path) => {
                let token = tokio::fs::read_to_string(path).await.map_err(|why| {
                    Diagnostic::error(format!("cannot read the token file {path}: {why}"))
                        .hint("log in again")
                        .caused_by(why)
                })?;
                let credential = Credential { token: Some(token), ..Credential::default() };
                Ok((credential, shifted(Timestamp::now(), REREAD_FILE_AFTER)))
            }
            Self::Plugin(plugin) => {
                let mut credential = plugin::run(plugin).await?;
                let due = shifted(credential.expiration_timestamp.take().unwrap_or(Timestamp::MAX), -MARGIN);
                Ok((credential, due.max(shifted(Timestamp::now(), LEAST_USE))))
            }
        }
    }
}

struct RenewingClient {
    config: Config,
    source: CredentialSource,
    state: Mutex<CurrentCredential>,
}

struct CurrentCredential {
    client: Client,
    credential: Credential,
    renew_at: Timestamp,
}

impl RenewingClient {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let response = self.current().await.map_err(|why| why.message)?.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.state.lock().await.renew_at = Timestamp::MIN;
        }
        Ok(response)
    }

    /// Returns a client whose credential is fresh. A certificate belongs to a connection, so a new credential takes a
    /// new client.
    async fn current(&self) -> Result<Client, Diagnostic> {
        let mut state = self.state.lock().await;
        if Timestamp::now() >= state.renew_at {
            let (credential, renew_at) = self.source.fetch().await?;
            if credential != state.credential {
                state.client = build(with_credential(&self.config, &credential))?;
            }
            state.credential = credential;
            state.renew_at = renew_at;
        }
        Ok(state.client.clone())
    }
}

fn with_credential(config: &Config, credential: &Credential) -> Config {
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
        // kube would panic on a token that is no valid header.
        HeaderValue::from_str(token)
            .map_err(|_| unusable("its token has a line break or a control character in it"))?;
        config.auth_info.token = Some(token.into());
    }
    Client::try_from(config).map_err(|why| unusable(&describe_error(&why)))
}

/// Drops the credentials of `user`, for a server without TLS. As with kubectl, none is sent in the clear. Such a
/// server, `kubectl proxy` say, has its own.
fn without_secrets(user: AuthInfo) -> AuthInfo {
    let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
    AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..AuthInfo::default() }
}
