//! Answers a registry's challenge, with the credentials that Docker or Helm has for it.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Method;
use windlass_manifest::Diagnostic;

use super::Repository;
use super::connection::{Answer, Call, Connection, Purpose, quote};

const LONGEST_ANSWER: u64 = 1 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What the user has for a registry.
pub(super) enum Credentials {
    Password {
        user: String,
        password: String,
    },
    RefreshToken(String),
    /// There are none. A public repository needs none, so any `trouble` in looking for them is told only later.
    Missing {
        trouble: Option<String>,
    },
}

impl Credentials {
    pub fn of(repository: &Repository) -> Self {
        let keys = if repository.is_on_docker_hub() {
            vec!["https://index.docker.io/v1/", "docker.io"]
        } else {
            vec![repository.host.as_str()]
        };
        let mut trouble = None;
        for path in configuration_files() {
            for key in &keys {
                let Ok(file) = File::open(&path) else { continue };
                match docker_credential::get_credential_from_reader(std::io::BufReader::new(file), key) {
                    Ok(DockerCredential::UsernamePassword(user, password)) => return Self::Password { user, password },
                    Ok(DockerCredential::IdentityToken(token)) => return Self::RefreshToken(token),
                    Err(CredentialRetrievalError::NoCredentialConfigured) => {}
                    // What the program has printed may be a secret.
                    Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
                        trouble.get_or_insert(format!("{} has given no credentials", quote(&helper)));
                    }
                    Err(why) => {
                        trouble.get_or_insert(format!("{}: {why}", path.display()));
                    }
                }
            }
        }
        Self::Missing { trouble }
    }

    /// Adds what the user can do to a refusal.
    pub fn explain(&self, mut refusal: Diagnostic, repository: &Repository) -> Diagnostic {
        let Self::Missing { trouble } = self else {
            return refusal.hint(format!("check the repository's name, and your login to {}", repository.host));
        };
        refusal.notes.extend(trouble.clone());
        refusal.hint(format!("check the repository's name, or log in with `docker login {}`", repository.host))
    }

    fn basic(&self) -> Option<String> {
        let Self::Password { user, password } = self else { return None };
        Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
    }
}

/// Docker's file, and then Helm's.
fn configuration_files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let docker = variable("DOCKER_CONFIG").or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let helm_home = variable("HELM_CONFIG_HOME").or_else(|| Some(dirs::preference_dir()?.join("helm")));
    let helm = variable("HELM_REGISTRY_CONFIG").or_else(|| Some(helm_home?.join("registry/config.json")));
    docker.map(|directory| directory.join("config.json")).into_iter().chain(helm)
}

/// Returns the value of `Authorization` that a 401 asks for.
pub(super) fn authorization(
    connection: &Connection,
    refusal: &Answer,
    credentials: &Credentials,
) -> Result<String, Diagnostic> {
    let challenges = refusal.headers("www-authenticate").filter_map(|challenge| challenge.trim().split_once(' '));
    for (scheme, rest) in challenges {
        if scheme.eq_ignore_ascii_case("bearer") {
            return token(connection, &parameters(rest), credentials).map(|token| format!("Bearer {token}"));
        }
    }
    let unknown = || credentials.explain(Diagnostic::error("the registry asks for a password"), &connection.repository);
    credentials.basic().ok_or_else(unknown)
}

fn token(
    connection: &Connection,
    challenge: &HashMap<String, &str>,
    credentials: &Credentials,
) -> Result<String, Diagnostic> {
    let realm = *challenge.get("realm").ok_or_else(|| Diagnostic::error("the registry names no server for tokens"))?;
    let actions = if connection.purpose == Purpose::Push { "pull,push" } else { "pull" };
    let scope = format!("repository:{}:{actions}", connection.repository.name());
    let mut fields = vec![("scope", scope.as_str())];
    fields.extend(challenge.get("service").map(|service| ("service", *service)));

    let answer = if let Credentials::RefreshToken(token) = credentials {
        fields.extend([("grant_type", "refresh_token"), ("client_id", "windlass"), ("refresh_token", token)]);
        let form = encode(&fields);
        let headers = vec![("content-type", "application/x-www-form-urlencoded")];
        let call = Call { headers, body: Some(form.as_bytes()), ..Call::new(Method::POST, realm.into()) };
        connection.follow(&call, realm, None)?
    } else {
        let call = Call::new(Method::GET, with_query(realm, &fields));
        connection.follow(&call, realm, credentials.basic().as_deref())?
    };
    let answer = answer.successful().map_err(|refusal| credentials.explain(refusal, &connection.repository))?;
    let body: Value = serde_json::from_slice(&answer.bytes(LONGEST_ANSWER)?).unwrap_or_default();
    let token = ["token", "access_token"].iter().find_map(|field| body[field].as_str().filter(|it| !it.is_empty()));
    token.map(String::from).ok_or_else(|| Diagnostic::error("the registry's server for tokens has given none"))
}

/// Reads `a="b,c",d=e`.
fn parameters(mut text: &str) -> HashMap<String, &str> {
    let mut found = HashMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let rest = rest.trim_start();
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        found.entry(name.trim_matches([',', ' ']).to_lowercase()).or_insert(value);
        text = rest;
    }
    found
}

/// Adds fields to an address that may have a query already.
pub(super) fn with_query(url: &str, fields: &[(&str, &str)]) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, encode(fields))
}

fn encode(fields: &[(&str, &str)]) -> String {
    let pairs = fields.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
    pairs.collect::<Vec<_>>().join("&")
}
