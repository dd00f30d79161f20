//! The URL of a server or a proxy. Its user and password are kept apart, so that no message can show them.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Uri;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub struct Address {
    pub uri: Uri,
    pub login: Option<Login>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Address {
    pub fn parse(text: &str, default_scheme: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or((default_scheme, text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, host) = match authority.rsplit_once('@') {
            Some((login, host)) => (Some(Login::decode(login)), host),
            None => (None, authority),
        };
        let uri: Uri = format!("{}://{host}{path}", scheme.to_lowercase()).parse().ok()?;
        // A password with a bare `/` in it ends the host early, and must not pass for a port and a path.
        let port = host.strip_prefix(uri.host().filter(|host| !host.is_empty())?)?;
        (port.len() <= 1 || uri.port().is_some()).then_some(Self { uri, login })
    }

    pub fn scheme(&self) -> &str {
        self.uri.scheme_str().unwrap_or_default()
    }

    pub fn has_tls(&self) -> bool {
        self.scheme() == "https"
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{authority}{}", self.scheme(), self.uri.path().trim_end_matches('/'))
    }
}

impl Login {
    fn decode(text: &str) -> Self {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        Self { user: decoded(user), password: decoded(password) }
    }

    /// The value of an `Authorization` header.
    pub fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

/// The host of a URL, without the brackets of an IPv6 address.
pub fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
