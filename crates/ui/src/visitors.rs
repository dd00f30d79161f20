//! Who is visiting: whoever has the page's token, or somebody who has signed in with a Kubernetes token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use windlass_deploy::Clusters;
use windlass_deploy::fleet::FleetApp;
use windlass_manifest::Diagnostic;

use crate::Entrance;

const SHORTEST_TOKEN: usize = 16;
const SESSION_LASTS: Duration = Duration::from_secs(12 * 3600);
/// The cluster is asked this often whether a visitor's token holds, and what it may read.
const ANSWER_LASTS: Duration = Duration::from_secs(30);
const MOST_SESSIONS_OF_A_USER: usize = 20;
const QUESTIONS_AT_ONCE: usize = 32;

pub(crate) struct Visitors {
    /// The page's token, and the one visitor whom it stands for.
    by_token: Option<(String, Arc<Visitor>)>,
    /// Those who have signed in, by the digests of their cookies.
    sessions: Mutex<HashMap<String, Arc<Visitor>>>,
}

pub(crate) struct Visitor {
    pub cookie: String,
    /// The field that each form must send back.
    pub form_key: String,
    /// It is `None` for the holder of the page's token.
    pub account: Option<Account>,
}

/// A visitor's own rights.
pub(crate) struct Account {
    pub user: String,
    pub clusters: Clusters,
    began: Instant,
    /// When the token was last found to hold. It is `None` once the visitor has signed out.
    confirmed: Mutex<Option<Instant>>,
    /// Whether a verb is allowed in a namespace, and when that was asked.
    namespaces: Mutex<HashMap<String, (bool, Instant)>>,
}

pub(crate) fn random() -> Result<String, Diagnostic> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|why| Diagnostic::error(format!("cannot make a random token: {why}")))?;
    Ok(hex::encode(bytes))
}

pub(crate) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Compares digests, so that the time taken tells nothing of the secret.
pub(crate) fn is_same_secret(given: &str, secret: &str) -> bool {
    digest(given) == digest(secret)
}

impl Visitor {
    /// Both secrets follow from `seed`, so replicas that share a token share its sessions.
    fn new(seed: &str, account: Option<Account>) -> Arc<Self> {
        Arc::new(Self { cookie: digest(&format!("cookie {seed}")), form_key: digest(&format!("form {seed}")), account })
    }

    pub fn user(&self) -> Option<&str> {
        self.account.as_ref().map(|account| account.user.as_str())
    }

    /// Whether the credential still holds.
    pub async fn is_valid(&self) -> bool {
        let Some(account) = &self.account else { return true };
        let Some(confirmed) = *account.confirmed.lock() else { return false };
        if account.began.elapsed() > SESSION_LASTS {
            return false;
        }
        if confirmed.elapsed() < ANSWER_LASTS {
            return true;
        }
        user_of(&account.clusters).await.as_ref() == Some(&account.user)
            && account.confirmed.lock().as_mut().map(|time| *time = Instant::now()).is_some()
    }

    /// Keeps the rows of the apps whose records the visitor may read.
    pub async fn visible<'a>(&self, rows: Vec<&'a FleetApp>) -> Vec<&'a FleetApp> {
        self.allowed("get", rows).await
    }

    pub async fn allowed<'a>(&self, verb: &'static str, mut rows: Vec<&'a FleetApp>) -> Vec<&'a FleetApp> {
        let key = |row: &FleetApp| format!("{verb} {}", row.place.app.namespace);
        let Some(Account { clusters, namespaces, .. }) = &self.account else { return rows };
        let mut to_ask: HashMap<_, _> = rows.iter().map(|row| (key(row), *row)).collect();
        to_ask.retain(|name, _| namespaces.lock().get(name).is_none_or(|(_, asked)| asked.elapsed() > ANSWER_LASTS));
        let questions: Vec<_> = to_ask
            .into_iter()
            .map(|(name, row)| async move { (name, (row.allows(clusters, verb).await, Instant::now())) })
            .collect();
        let answers: Vec<_> = stream::iter(questions).buffer_unordered(QUESTIONS_AT_ONCE).collect().await;
        let mut namespaces = namespaces.lock();
        namespaces.extend(answers);
        rows.retain(|row| namespaces.get(&key(row)).is_some_and(|(is_allowed, _)| *is_allowed));
        rows
    }
}

/// Whom the cluster takes the credentials for. Nobody and anybody count as no answer.
pub(crate) async fn user_of(clusters: &Clusters) -> Option<String> {
    let user = clusters.get(None).await.ok()?.user().await?;
    Some(user).filter(|user| !user.is_empty() && user != "system:anonymous")
}

impl Visitors {
    pub fn new(entrance: &Entrance) -> Result<Self, Diagnostic> {
        let token = match entrance {
            Entrance::SignIn => None,
            Entrance::Token(None) => Some(random()?),
            Entrance::Token(Some(token)) if token.len() >= SHORTEST_TOKEN => Some(token.clone()),
            Entrance::Token(Some(_)) => {
                let problem = Diagnostic::error(format!("the page's token has fewer than {SHORTEST_TOKEN} characters"));
                return Err(problem.hint("make one with `openssl rand -hex 24`"));
            }
        };
        let by_token = token.map(|token| (token.clone(), Visitor::new(&token, None)));
        Ok(Self { by_token, sessions: Mutex::default() })
    }

    pub fn token(&self) -> Option<&str> {
        self.by_token.as_ref().map(|(token, _)| token.as_str())
    }

    pub fn with_token(&self, given: &str) -> Option<Arc<Visitor>> {
        self.by_token.as_ref().filter(|(token, _)| is_same_secret(given, token)).map(|(_, visitor)| visitor.clone())
    }

    pub async fn with_cookie(&self, given: &str) -> Option<Arc<Visitor>> {
        let visitor = match &self.by_token {
            Some((_, visitor)) => is_same_secret(given, &visitor.cookie).then(|| visitor.clone()),
            None => self.sessions.lock().get(&digest(given)).cloned(),
        }?;
        visitor.is_valid().await.then_some(visitor)
    }

    /// Begins a session, if the cluster knows whose token this is.
    pub async fn sign_in(&self, clusters: &Clusters, token: &str) -> Option<Arc<Visitor>> {
        let clusters = clusters.with_token(Some(token).filter(|token| !token.is_empty())?.to_owned());
        let (user, began) = (user_of(&clusters).await?, Instant::now());
        let account =
            Account { user, clusters, began, confirmed: Mutex::new(Some(began)), namespaces: Mutex::default() };
        let visitor = Visitor::new(&random().ok()?, Some(account));
        let began = |visitor: &Visitor| visitor.account.as_ref().map(|account| account.began);
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, it| began(it).is_some_and(|time| time.elapsed() < SESSION_LASTS));
        let own: Vec<_> = sessions.iter().filter(|(_, it)| it.user() == visitor.user()).collect();
        if own.len() >= MOST_SESSIONS_OF_A_USER
            && let Some(oldest) = own.into_iter().min_by_key(|(_, it)| began(it)).map(|(key, _)| key.clone())
        {
            sessions.remove(&oldest);
        }
        sessions.insert(digest(&visitor.cookie), visitor.clone());
        Some(visitor)
    }

    pub fn sign_out(&self, visitor: &Visitor) {
        self.sessions.lock().remove(&digest(&visitor.cookie));
        if let Some(account) = &visitor.account {
            *account.confirmed.lock() = None;
        }
    }
}
