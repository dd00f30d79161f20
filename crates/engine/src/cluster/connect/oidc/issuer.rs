//! Asks an OIDC provider for new tokens. Of its answers, only the status and a standard error code are ever shown.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use windlass_manifest::{Diagnostic, Node};

use super::super::address::{Address, Login};
use super::super::entries::Pem;
use super::super::tls::{Tls, Trust};
use super::super::{dial, encoding, proxy};
use super::{ISSUER, failed, setting};
use crate::cluster::transport::Failure;

pub const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 1 << 20;
const MOST_REDIRECTS: usize = 10;
/// The errors of RFC 6749, section 5.2.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub struct Tokens {
    pub id_token: Option<String>,
    pub refresh_token: Option<String>,
}

/// `config` is the auth provider's.
pub async fn refresh(config: &Node, refresh_token: &str) -> Result<Tokens, Diagnostic> {
    let required = |key| setting(config, key).ok_or_else(|| failed(&format!("there is no {key}")));
    let (url, client_id) = (required(ISSUER)?, required("client-id")?);
    let secret = setting(config, "client-secret");
    let issuer = Issuer { authority: authority(config)? };
    let endpoint = issuer.token_endpoint(url).await?;

    let form = |client: &[(&str, &str)]| {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        form_urlencoded::Serializer::new(String::new()).extend_pairs(grant).extend_pairs(client).finish()
    };
    let escaped = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let login = Login { user: escaped(client_id), password: escaped(secret.unwrap_or_default()) };
    let mut answer = issuer.send(Method::POST, &endpoint, Some(&login), form(&[])).await?;
    if !answer.status().is_success() || field(&answer, "error").is_some() {
        // Some providers want the client's credentials in the header, and others in the form.
        let client: Vec<_> =
            [("client_id", client_id)].into_iter().chain(secret.map(|it| ("client_secret", it))).collect();
        answer = issuer.send(Method::POST, &endpoint, None, form(&client)).await?;
    }
    let error = field(&answer, "error");
    if !answer.status().is_success() || error.is_some() {
        let code = error.filter(|code| ERROR_CODES.contains(&code.as_str()));
        let why = code.unwrap_or_else(|| format!("HTTP {}", answer.status()));
        return Err(failed(&format!("the provider refuses the refresh-token: {why}")));
    }
    Ok(Tokens { id_token: field(&answer, "id_token"), refresh_token: field(&answer, "refresh_token") })
}

/// Unlike the other paths of a kubeconfig, this one is relative to the current directory, for kubectl too.
fn authority(config: &Node) -> Result<Option<Vec<u8>>, Diagnostic> {
    match setting(config, "idp-certificate-authority-data") {
        Some(data) => {
            encoding::base64(data).map(Some).ok_or_else(|| failed("idp-certificate-authority-data is not base64"))
        }
        None => setting(config, "idp-certificate-authority").map(|path| Pem::File(path.into()).read()).transpose(),
    }
}

struct Issuer {
    authority: Option<Vec<u8>>,
}

impl Issuer {
    async fn token_endpoint(&self, issuer: &str) -> Result<Address, Diagnostic> {
        let address =
            |url: &str| Address::parse(url, "https").ok_or_else(|| failed("the provider's address is no URL"));
        let mut url = address(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))?;
        for _ in 0..MOST_REDIRECTS {
            let answer = self.send(Method::GET, &url, url.login.as_ref(), String::new()).await?;
            let location = answer.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            let Some(location) = location.filter(|_| answer.status().is_redirection()) else {
                let missing = || failed(&format!("{url} names no token_endpoint: HTTP {}", answer.status()));
                return address(&field(&answer, "token_endpoint").ok_or_else(missing)?);
            };
            url = match url.uri.authority().filter(|_| location.starts_with('/')) {
                Some(host) => address(&format!("{}://{host}{location}", url.scheme()))?,
                None => address(location)?,
            };
        }
        Err(failed("the provider redirects without end"))
    }

    async fn send(
        &self,
        method: Method,
        to: &Address,
        login: Option<&Login>,
        form: String,
    ) -> Result<Response<Bytes>, Diagnostic> {
        let unreachable = |why: String| {
            failed(&format!("cannot reach {to}: {why}"))
                .hint("check the user's idp-issuer-url and idp-certificate-authority")
        };
        let trust = Trust::of(self.authority.as_deref().filter(|pem| !pem.is_empty()));
        let tls = trust.and_then(|trust| Tls::new(trust, None, None)).map_err(unreachable)?;
        let client = dial::client(&to.uri, proxy::choose(None, &to.uri)?, tls);
        let mut request = Request::builder().method(method).uri(&to.uri).header("user-agent", "windlass");
        if !form.is_empty() {
            request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        }
        if let Some(login) = login {
            request = request.header(AUTHORIZATION, login.basic());
        }
        let request = request.body(form.into_bytes().into()).map_err(|why| unreachable(why.to_string()))?;
        let exchange = async {
            let answer = client.send(request).await.map_err(|why| Failure::of_library(why).rejection.message)?;
            let (head, body) = answer.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(|why| why.to_string())?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let too_slow = |_| Err(format!("no answer within {} s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(too_slow).map_err(unreachable)
    }
}

/// Reads a field of an answer, which is JSON or a form.
fn field(answer: &Response<Bytes>, name: &str) -> Option<String> {
    let value = match serde_json::from_slice::<Value>(answer.body()) {
        Ok(json) => json.get(name)?.as_str()?.to_owned(),
        Err(_) => form_urlencoded::parse(answer.body()).find(|(key, _)| key == name)?.1.into_owned(),
    };
    Some(value).filter(|value| !value.is_empty())
}
