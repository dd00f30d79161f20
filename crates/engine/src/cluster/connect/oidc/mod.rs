//! The `oidc` auth provider: an ID token, which is renewed with a refresh token.
//!
//! A provider may take each refresh token only once. So the kubeconfig is read again before one is spent, under a lock,
//! and the new tokens are written back, as kubectl does.

mod issuer;
mod store;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;
use windlass_manifest::{Diagnostic, Node};

use super::credentials::{MARGIN, shifted};
use super::entries::Provider;
use store::Store;

const ISSUER: &str = "idp-issuer-url";
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

pub struct Session {
    provider: Provider,
    /// The refresh token that the kubeconfig still has, if its successor could not be written there.
    spent: Option<String>,
}

impl Session {
    pub fn new(provider: Provider) -> Result<Self, Diagnostic> {
        let hint = match provider.name.as_str() {
            "oidc" => return Ok(Self { provider, spent: None }),
            "gcp" => "use the credential plugin gke-gcloud-auth-plugin, as kubectl requires",
            "azure" => "use the credential plugin kubelogin, as kubectl requires",
            _ => "use `oidc`, or a credential plugin",
        };
        Err(Diagnostic::error(format!("the auth-provider {:?} is not supported", provider.name)).hint(hint))
    }

    /// Returns an ID token and its expiry. The work has a task of its own, so that a request which times out does not
    /// drop the provider's answer.
    pub async fn id_token(session: &Arc<Mutex<Self>>) -> Result<(String, Timestamp), Diagnostic> {
        let mut session = session.clone().lock_owned().await;
        let renewal = tokio::spawn(async move { session.renew().await });
        renewal.await.map_err(|_| failed("the renewal was interrupted"))?
    }

    async fn renew(&mut self) -> Result<(String, Timestamp), Diagnostic> {
        if let Some(token) = self.fresh_token() {
            return Ok(token);
        }
        let store = Store::lock(&self.provider.file).await;
        if let Some(stored) = store.config_of(&self.provider.user)
            && self.spent.as_deref().is_none_or(|spent| setting(&stored, REFRESH_TOKEN) != Some(spent))
        {
            self.provider.config = stored;
            self.spent = None;
        }
        if let Some(token) = self.fresh_token() {
            return Ok(token);
        }
        let config = &mut self.provider.config;
        let refresh_token =
            setting(config, REFRESH_TOKEN).ok_or_else(|| failed("there is no refresh-token"))?.to_owned();
        store.check_writable().map_err(|why| {
            failed(&format!("the new tokens could not be kept in {}: {why}", self.provider.file.display()))
                .hint("make the kubeconfig writable, since the provider may take its refresh token only once")
        })?;
        let tokens = issuer::refresh(config, &refresh_token).await?;
        for (key, token) in [(ID_TOKEN, &tokens.id_token), (REFRESH_TOKEN, &tokens.refresh_token)] {
            if let Some(token) = token {
                config.set_at(&[key], token.as_str());
            }
        }
        let stored = self.spent.take().unwrap_or(refresh_token);
        if let Err(why) = store.replace_tokens(&stored, config).await {
            tracing::warn!("cannot keep the new OIDC tokens in {}: {why}", self.provider.file.display());
            self.spent = Some(stored);
        }
        let token =
            tokens.id_token.ok_or_else(|| failed("the provider has sent no id_token; it needs the scope openid"))?;
        let expiry = expiry(&token).unwrap_or(Timestamp::MIN);
        Ok((token, expiry))
    }

    fn fresh_token(&self) -> Option<(String, Timestamp)> {
        let token = setting(&self.provider.config, ID_TOKEN)?;
        let expiry = expiry(token).filter(|expiry| *expiry > shifted(Timestamp::now(), MARGIN))?;
        Some((token.into(), expiry))
    }
}

fn setting<'a>(config: &'a Node, key: &str) -> Option<&'a str> {
    config.str_at(&[key]).filter(|value| !value.is_empty())
}

/// Reads the claim `exp` of a JWT. It is for the API server to verify the token.
fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let expiry = claims.get("exp")?;
    let seconds = expiry.as_f64().or_else(|| expiry.as_str()?.parse().ok())?;
    Some(Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX))
}

fn failed(why: &str) -> Diagnostic {
    Diagnostic::error(format!("its OIDC id-token has expired, and cannot be renewed: {why}")).hint("log in again")
}
