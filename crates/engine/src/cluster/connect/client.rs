//! The client of one API server. It gives each request the server's address and a fresh credential.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;
use tower::BoxError;
use tower_http::decompression::Decompression;
use windlass_manifest::{Diagnostic, Position};

use super::credentials::{Credential, REREAD_AFTER, Source, shifted};
use super::dial::{self, HttpClient};
use super::entries::{Impersonation, Pem, Server, User};
use super::tls::{Identity, Tls, Trust};

const LOG_IN: &str = "log in again, or choose other credentials with --context";
const ESCAPED_IN_HEADER_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub async fn build(server: Server, user: User, namespace: String) -> Result<kube::Client, Diagnostic> {
    let position = user.position;
    let located = |why: Diagnostic| if why.position.is_some() { why } else { why.at(position) };
    let impersonation = impersonation_headers(&user.impersonation)
        .ok_or_else(|| Diagnostic::error("a name to impersonate has a control character in it").hint("remove that"))?;
    let uses_gzip = !server.disables_compression;
    // What is wrong with the cluster is told before a plugin has the user log in.
    let authority = read_authority(&server)?;
    let source = Source::new(user, &server).map_err(located)?;
    let (credential, renew_at) = source.fetch(&server, &Credential::default()).await.map_err(located)?;
    let http = http_client(&server, authority.as_deref(), credential.identity.as_ref(), position)?;
    authorization(&credential, &server).map_err(located)?;
    let reread_at = shifted(Timestamp::now(), REREAD_AFTER);
    let state = Mutex::new(State { http, authority, credential, renew_at, reread_at });
    let client = Arc::new(Client { base: server.address.to_string(), server, source, impersonation, state });
    let service = tower::service_fn(move |request| client.clone().send(request));
    Ok(kube::Client::new(Decompression::new(service).gzip(uses_gzip), namespace))
}

struct Client {
    base: String,
    server: Server,
    source: Source,
    impersonation: HeaderMap,
    state: Mutex<State>,
}

struct State {
    http: HttpClient,
    authority: Option<Vec<u8>>,
    credential: Credential,
    renew_at: Timestamp,
    /// When the authority is read again.
    reread_at: Timestamp,
}

impl Client {
    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let (http, authorization) = self.current().await.map_err(|why| why.message)?;
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        *request.uri_mut() = format!("{}{path}", self.base).parse()?;
        request.headers_mut().extend(self.impersonation.clone());
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        let response = http.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.state.lock().await.renew_at = Timestamp::MIN;
        }
        Ok(response)
    }

    /// Renews what is due. Certificates belong to a connection, so new ones take a new HTTP client.
    async fn current(&self) -> Result<(HttpClient, Option<HeaderValue>), Diagnostic> {
        let mut state = self.state.lock().await;
        let now = Timestamp::now();
        if now >= state.renew_at.min(state.reread_at) {
            let (mut credential, renew_at) = match now >= state.renew_at {
                true => self.source.fetch(&self.server, &state.credential).await?,
                false => (state.credential.clone(), state.renew_at),
            };
            let authority = read_authority(&self.server).ok().flatten().or_else(|| state.authority.clone());
            if authority != state.authority || credential.identity != state.credential.identity {
                match http_client(&self.server, authority.as_deref(), credential.identity.as_ref(), None) {
                    Ok(http) => (state.http, state.authority) = (http, authority),
                    // A certificate and its key are not replaced at the same instant.
                    Err(why) => {
                        tracing::warn!("the last certificates stay in use, since {}", why.message);
                        credential.identity = state.credential.identity.clone();
                    }
                }
            }
            state.credential = credential;
            state.renew_at = renew_at;
            state.reread_at = shifted(now, REREAD_AFTER);
        }
        Ok((state.http.clone(), authorization(&state.credential, &self.server)?))
    }
}

/// An empty file names no authority. A server without TLS needs none.
fn read_authority(server: &Server) -> Result<Option<Vec<u8>>, Diagnostic> {
    let pem = server.authority.as_ref().filter(|_| server.address.has_tls()).map(Pem::read).transpose();
    Ok(pem.map_err(|why| why.at(server.position))?.filter(|pem| !pem.is_empty()))
}

fn http_client(
    server: &Server,
    authority: Option<&[u8]>,
    identity: Option<&Identity>,
    user_position: Option<Position>,
) -> Result<HttpClient, Diagnostic> {
    let of_cluster = |why| Diagnostic::error(why).at(server.position).hint("correct it, or get a new kubeconfig");
    let of_user = |why| Diagnostic::error(why).at(user_position).hint("get a new client certificate and key");
    let trust = if server.skips_verification { Trust::Anyone } else { Trust::of(authority).map_err(of_cluster)? };
    let key = identity.map(Identity::load).transpose().map_err(of_user)?;
    let tls = Tls::new(trust, key, server.tls_name.as_deref()).map_err(of_cluster)?;
    Ok(dial::client(&server.address.uri, server.proxy.clone(), tls))
}

fn authorization(credential: &Credential, server: &Server) -> Result<Option<HeaderValue>, Diagnostic> {
    let in_url = server.address.login.as_ref().filter(|_| server.address.has_tls());
    let Some(text) = credential.authorization.clone().or_else(|| in_url.map(|login| login.basic())) else {
        return Ok(None);
    };
    let mut value = HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| Diagnostic::error("its token has a line break or a control character in it").hint(LOG_IN))?;
    value.set_sensitive(true);
    Ok(Some(value))
}

fn impersonation_headers(whom: &Impersonation) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| {
        let name = HeaderName::try_from(format!("impersonate-{name}")).ok()?;
        headers.try_append(name, HeaderValue::from_bytes(value.as_bytes()).ok()?).ok().map(drop)
    };
    whom.user.iter().try_for_each(|user| add("user", user))?;
    whom.uid.iter().try_for_each(|uid| add("uid", uid))?;
    whom.groups.iter().try_for_each(|group| add("group", group))?;
    for (key, value) in &whom.extra {
        add(&format!("extra-{}", utf8_percent_encode(key, ESCAPED_IN_HEADER_NAMES)), value)?;
    }
    Some(headers)
}
