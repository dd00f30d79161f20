//! Reads a destination's address and secrets. That is done for each sending, so a rotated token is used at once.

use windlass_deploy::Clusters;
use windlass_engine::Cluster;
use windlass_formats::project::notify::{Notify, SecretSource, Service};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Object, ObjectId, decode_data};
use windlass_project::import::Alert;

use crate::destination::{Destination, Origin};

const SLACK_API: &str = "https://slack.com/api/chat.postMessage";

/// The agent that sends.
pub struct Home {
    pub clusters: Clusters,
    /// The ConfigMap of the ledger, in the agent's own cluster and namespace. All its replicas name the same.
    pub ledger: ObjectId,
    /// The name of this replica.
    pub replica: String,
    /// The repository that it follows, as git takes it.
    pub repository: String,
    /// The branch or tag that it follows.
    pub reference: String,
}

#[derive(Default)]
pub(crate) struct Credentials {
    pub address: String,
    pub token: Option<String>,
    pub signing_key: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Credentials {
    /// The error says what is missing, and holds no value.
    pub async fn read(destination: &Destination, home: &Home) -> Result<Self, String> {
        let mut credentials = match &destination.origin {
            Origin::Project(entry) => Self::of_entry(entry, home).await?,
            Origin::Flux(alert) => Self::of_alert(alert, home).await?,
        };
        if destination.service.is_forge() {
            let repository = if credentials.address.is_empty() { &home.repository } else { &credentials.address };
            let address = windlass_fetch::address::on_the_web(repository);
            credentials.address = address.ok_or("the repository has no web address; give one as `url`")?;
            credentials.token.as_ref().ok_or("it has no token; a GitHub App is not supported")?;
        } else if credentials.address.is_empty() {
            if destination.service != Service::Slack || credentials.token.is_none() {
                return Err("it has no address".into());
            }
            credentials.address = SLACK_API.into();
        }
        if !credentials.address.starts_with("https://") && !credentials.address.starts_with("http://") {
            return Err("its address does not begin with https:// or http://".into());
        }
        Ok(credentials)
    }

    async fn of_entry(entry: &Notify, home: &Home) -> Result<Self, String> {
        let written = entry.url.as_ref().map(|url| url.value.clone());
        Ok(Self {
            address: read_source(entry.url_from.as_deref(), home).await?.or(written).unwrap_or_default(),
            token: read_source(entry.token_from.as_deref(), home).await?,
            signing_key: read_source(entry.secret_from.as_deref(), home).await?,
            headers: Vec::new(),
        })
    }

    async fn of_alert(alert: &Alert, home: &Home) -> Result<Self, String> {
        home.clusters.check_grants(&alert.grants).await.map_err(|why| why.message)?;
        let secret = match &alert.secret {
            Some(id) => {
                read_secret(home.clusters.get(alert.context.as_deref()).await.map_err(|why| why.message)?, id).await?
            }
            None => Object::default(),
        };
        // A forge's Secret may be the one that git is reached with.
        let password = || value_of(&secret, "password").filter(|_| alert.service.is_forge());
        let token = value_of(&secret, "token").or_else(password);
        if alert.is_signed && token.is_none() {
            return Err("its Secret has no `token` to sign with".into());
        }
        let headers =
            yaml::parse(&value_of(&secret, "headers").unwrap_or_default(), FileName::new("headers"), Dialect::Settings);
        let headers = headers.map_err(|_| "the `headers` of its Secret are no YAML")?;
        let headers = headers.iter().flat_map(|map| map.entries_at(&[]));
        Ok(Self {
            address: value_of(&secret, "address").or(alert.address.clone()).unwrap_or_default(),
            headers: headers
                .map(|(name, it)| (name.to_string(), it.as_str().map_or_else(|| it.to_json(), Into::into)))
                .collect(),
            signing_key: token.clone().filter(|_| alert.is_signed),
            // Flux sends a generic hook no token.
            token: token.filter(|_| alert.service != Service::Webhook),
        })
    }
}

async fn read_source(source: Option<&SecretSource>, home: &Home) -> Result<Option<String>, String> {
    let Some(SecretSource { env, secret }) = source else { return Ok(None) };
    let Some(wanted) = secret else {
        let name = env.as_deref().unwrap_or_default();
        let value = std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        return value.map(Some).ok_or_else(|| format!("the agent's environment has no {}", name.escape_debug()));
    };
    let namespace = wanted.namespace.as_ref().map_or(home.ledger.namespace.as_str(), |namespace| namespace.as_str());
    let id = ObjectId::new("", "Secret", namespace, &wanted.name);
    let secret = read_secret(home.clusters.get(None).await.map_err(|why| why.message)?, &id).await?;
    value_of(&secret, &wanted.key).map(Some).ok_or_else(|| format!("{id:#} has no key {}", wanted.key.escape_debug()))
}

async fn read_secret(cluster: Cluster, id: &ObjectId) -> Result<Object, String> {
    cluster.read(id).await.map_err(|why| format!("{id:#} {why}"))?.ok_or_else(|| format!("{id:#} does not exist"))
}

/// The text under a key, without the line break that an editor or `echo` adds.
fn value_of(secret: &Object, key: &str) -> Option<String> {
    let value = String::from_utf8(decode_data(secret.str_at(&["data", key])?)?).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
