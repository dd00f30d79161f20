//! Sends a request to a registry: it logs in when that is asked for, and follows redirects.

use std::collections::HashMap;
use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use ureq::http::{Method, Request, Response, Uri};
use ureq::{Agent, Body};
use windlass_manifest::Diagnostic;

use super::Repository;
use super::login::{self, Credentials};
use crate::{address, http};

/// How long one request may take, and so does all that is done for one artifact.
pub(super) const TIMEOUT: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 10;
/// How many characters of a server's own message are repeated.
const LONGEST_QUOTE: usize = 200;

/// The last `Authorization` for each repository and purpose. With it, asking for a tag again takes one request.
static AUTHORIZATIONS: LazyLock<Mutex<HashMap<(Repository, Purpose), String>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Pull,
    Push,
}

pub(super) struct Connection {
    pub repository: Repository,
    pub purpose: Purpose,
    agent: Agent,
}

/// One request.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(&'static str, &'a str)>,
    pub body: Option<&'a [u8]>,
}

impl Call<'_> {
    pub fn new(method: Method, url: String) -> Self {
        Self { method, url, headers: Vec::new(), body: None }
    }
}

/// An answer of any status.
pub(super) struct Answer {
    /// The address that has answered, after any redirects.
    pub url: String,
    response: Response<Body>,
}

impl Connection {
    pub fn new(repository: Repository, purpose: Purpose) -> Self {
        Self { agent: agent_for(&repository.origin()), repository, purpose }
    }

    /// Sends a request. A refusal of the login is an error, and any other status is left to the caller.
    pub fn send(&self, call: &Call) -> Result<Answer, Diagnostic> {
        let key = (self.repository.clone(), self.purpose);
        let known = AUTHORIZATIONS.lock().get(&key).cloned();
        let mut answer = self.follow(call, &self.repository.origin(), known.as_deref())?;
        // Some registries answer 403 to a token that has expired, and say how to log in only to a stranger.
        if answer.status() == 403 && known.is_some() {
            answer = self.follow(call, &self.repository.origin(), None)?;
        }
        // Another host, to which the registry has redirected, may not ask for the registry's credentials.
        if answer.status() != 401 || !has_origin(&answer.url, &self.repository.origin()) {
            return Ok(answer);
        }
        let credentials = Credentials::of(&self.repository);
        let authorization = login::authorization(self, &answer, &credentials)?;
        let answer = self.follow(call, &self.repository.origin(), Some(&authorization))?;
        if matches!(answer.status(), 401 | 403) {
            return Err(credentials.explain(answer.refusal(), &self.repository));
        }
        AUTHORIZATIONS.lock().insert(key, authorization);
        Ok(answer)
    }

    /// Sends a request, and follows its redirects. Only the server at `trusted` gets the authorization or a form.
    pub fn follow(&self, call: &Call, trusted: &str, authorization: Option<&str>) -> Result<Answer, Diagnostic> {
        let mut url = call.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let is_trusted = has_origin(&url, trusted);
            if !is_trusted && call.method == Method::POST && call.body.is_some_and(|form| !form.is_empty()) {
                return Err(Diagnostic::error(format!("the login was redirected to {}", address::host(&url))));
            }
            let answer = self.send_once(call, url, authorization.filter(|_| is_trusted))?;
            match answer.header("location") {
                Some(location) if matches!(answer.status(), 301..=303 | 307 | 308) => url = answer.resolve(location),
                _ => return Ok(answer),
            }
        }
        Err(Diagnostic::error(format!("the registry has redirected more than {MOST_REDIRECTS} times")))
    }

    fn send_once(&self, call: &Call, url: String, authorization: Option<&str>) -> Result<Answer, Diagnostic> {
        let host = quote(address::host(&url));
        if !self.repository.plain_http && !url.starts_with("https://") {
            return Err(Diagnostic::error(format!("the registry leads to {host}, without TLS")));
        }
        let mut request = Request::builder().method(call.method.clone()).uri(&url);
        for (name, value) in call.headers.iter().copied().chain(authorization.map(|it| ("authorization", it))) {
            request = request.header(name, value);
        }
        let is_registry = has_origin(&url, &self.repository.origin());
        let agent = if is_registry { self.agent.clone() } else { agent_for(&url) };
        let outcome = match call.body {
            Some(body) => request.body(body).map_err(ureq::Error::from).and_then(|request| agent.run(request)),
            None => request.body(()).map_err(ureq::Error::from).and_then(|request| agent.run(request)),
        };
        let response = outcome.map_err(|why| {
            let why = address::scrub(&why.to_string(), &url);
            let problem = Diagnostic::error(format!("no answer from {host}: {why}"));
            if is_registry && why.contains("corrupt message") {
                return problem
                    .hint("for a registry without TLS, set `plainHttp: true`, or pass --plain-http to `push`");
            }
            problem
        })?;
        Ok(Answer { url, response })
    }
}

fn agent_for(url: &str) -> Agent {
    let config = http::client(url, TIMEOUT, false).http_status_as_error(false).max_redirects(0);
    config.user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION"))).build().new_agent()
}

/// Whether two addresses have the same scheme, host and port.
fn has_origin(url: &str, other: &str) -> bool {
    let origin = |url: &str| {
        let url: Uri = url.parse().ok()?;
        let is_secure = url.scheme_str()? == "https";
        Some((is_secure, url.host()?.to_lowercase(), url.port_u16().unwrap_or(if is_secure { 443 } else { 80 })))
    };
    origin(url).is_some_and(|found| Some(found) == origin(other))
}

/// Makes a server's text fit for a message.
pub(super) fn quote(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(LONGEST_QUOTE).collect()
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.response.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
    }

    /// Completes an address that this answer has given.
    pub fn resolve(&self, location: &str) -> String {
        let base = self.url.split('?').next().unwrap_or_default();
        let scheme = base.split(':').next().unwrap_or_default();
        if location.starts_with("http://") || location.starts_with("https://") {
            location.into()
        } else if location.starts_with("//") {
            format!("{scheme}:{location}")
        } else if location.starts_with('/') {
            format!("{scheme}://{}{location}", address::host(base))
        } else if location.starts_with('?') {
            format!("{base}{location}")
        } else {
            format!("{}/{location}", base.rsplit_once('/').map_or(base, |(directory, _)| directory))
        }
    }

    pub fn successful(self) -> Result<Self, Diagnostic> {
        if self.response.status().is_success() { Ok(self) } else { Err(self.refusal()) }
    }

    /// Reads a body of at most `limit` bytes.
    pub fn bytes(self, limit: u64) -> Result<Vec<u8>, Diagnostic> {
        let mut bytes = Vec::new();
        let read = self.response.into_body().into_reader().take(limit + 1).read_to_end(&mut bytes);
        read.map_err(|why| Diagnostic::error(format!("the answer has broken off: {why}")))?;
        if bytes.len() as u64 > limit {
            return Err(Diagnostic::error(format!("the answer is longer than {limit} bytes")));
        }
        Ok(bytes)
    }

    /// Describes an answer that is no success. Of its body only the code is told, since the rest may echo a token.
    pub fn refusal(self) -> Diagnostic {
        let mut message = format!("{} has answered {}", quote(address::host(&self.url)), self.response.status());
        let body: Value = self.bytes(1 << 16).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
        if let Some(code) = body["errors"][0]["code"].as_str()
            && code.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        {
            message += &format!(" ({})", quote(code));
        }
        Diagnostic::error(message)
    }
}
