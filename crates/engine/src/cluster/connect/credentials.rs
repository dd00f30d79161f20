//! Gets a user's credential, and says when to get it again. A rollout can outlast one.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use windlass_manifest::Diagnostic;

use super::entries::{Server, User};
use super::oidc::Session;
use super::plugin;
use super::tls::Identity;

/// Files are read again this often, since others renew them.
pub const REREAD_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// A credential is renewed this long before it expires, which leaves a request time to arrive.
pub const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// A credential is used for at least this long. A plugin may answer from its cache until the very end, and is not to be
/// run for every request meanwhile.
const LEAST_USE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Default)]
pub struct Credential {
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    pub identity: Option<Identity>,
}

pub struct Source {
    user: User,
    session: Option<Arc<Mutex<Session>>>,
}

impl Source {
    pub fn new(mut user: User, server: &Server) -> Result<Self, Diagnostic> {
        if !server.address.has_tls() {
            // As with kubectl, no credential is sent in the clear. Such a server, `kubectl proxy` say, has its own.
            user = User::default();
        }
        // A credential that is written out beats one that has to be fetched.
        let has_header = user.token_file.is_some() || user.token.is_some() || user.login.is_some();
        user.plugin.take_if(|_| has_header || user.certificate.is_some());
        let session = user.provider.take().filter(|_| !has_header).map(Session::new).transpose()?;
        Ok(Self { user, session: session.map(|session| Arc::new(Mutex::new(session))) })
    }

    /// Returns the credential, and when to fetch it again. `last` stands in for a file that is being replaced.
    pub async fn fetch(&self, server: &Server, last: &Credential) -> Result<(Credential, Timestamp), Diagnostic> {
        if let Some(plugin) = &self.user.plugin {
            let given = plugin::run(plugin, server).await?;
            let due = due_before(given.expiry().unwrap_or(Timestamp::MAX));
            let pair = given.client_certificate_data.zip(given.client_key_data);
            let identity = pair.map(|(chain, key)| Identity { chain: chain.into(), key: key.into() });
            return Ok((Credential { authorization: given.token.as_deref().map(bearer), identity }, due));
        }
        let identity = self.identity().or_else(|why| last.identity.clone().map(Some).ok_or(why))?;
        let reread_at = shifted(Timestamp::now(), REREAD_AFTER);
        if let Some(session) = &self.session {
            let (token, expiry) = Session::id_token(session).await?;
            let credential = Credential { authorization: Some(bearer(&token)), identity };
            return Ok((credential, due_before(expiry).min(reread_at)));
        }
        let written = self.user.token.as_deref().map(bearer);
        let authorization = match &self.user.token_file {
            Some(path) => Some(read_token(path).or_else(|why| written.or(last.authorization.clone()).ok_or(why))?),
            None => written.or_else(|| self.user.login.as_ref().map(|login| login.basic())),
        };
        Ok((Credential { authorization, identity }, reread_at))
    }

    fn identity(&self) -> Result<Option<Identity>, Diagnostic> {
        let (Some(chain), Some(key)) = (&self.user.certificate, &self.user.key) else { return Ok(None) };
        Ok(Some(Identity { chain: chain.read()?, key: key.read()? }))
    }
}

fn read_token(path: &Path) -> Result<String, Diagnostic> {
    let unusable = |why: &str| {
        Diagnostic::error(format!("cannot read the token file {}: {why}", path.display())).hint("log in again")
    };
    let token = fs::read_to_string(path).map_err(|why| unusable(&why.to_string()).caused_by(why))?;
    if token.trim().is_empty() { Err(unusable("it is empty")) } else { Ok(bearer(&token)) }
}

fn bearer(token: &str) -> String {
    format!("Bearer {}", token.trim())
}

fn due_before(expiry: Timestamp) -> Timestamp {
    shifted(expiry, -MARGIN).max(shifted(Timestamp::now(), LEAST_USE))
}

pub fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}
