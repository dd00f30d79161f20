//! Flux's Alerts, each with its Provider and the documents that it is about.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::Cluster;
use windlass_formats::project::notify::Service;
use windlass_manifest::{Diagnostic, Object, ObjectId, Position, Severity};

use super::lockdown::Lockdown;
use super::{NOTIFICATION, SOURCE, is_suspended};
use crate::pool::{Given, Pool};
use crate::{App, Grant, nodes};

/// One Alert that can be honoured.
#[derive(Clone)]
pub struct Alert {
    pub id: ObjectId,
    pub position: Option<Position>,
    /// The name of the cluster where Flux would run.
    pub controller: Option<String>,
    /// The context of that cluster, which has the Provider's Secret.
    pub context: Option<String>,
    pub service: Service,
    /// The Provider's address. One in its Secret wins.
    pub address: Option<String>,
    /// The Secret that has `address`, `token` and `headers`.
    pub secret: Option<ObjectId>,
    /// The token is the key of a signature.
    pub is_signed: bool,
    pub channel: Option<String>,
    pub username: Option<String>,
    pub only_errors: bool,
    /// The Kustomizations and HelmReleases that it is about, each as its kind, namespace and name.
    pub documents: BTreeSet<[String; 3]>,
    /// The GitRepository that it is about, as its namespace and name. What goes wrong with a fetch is said of that.
    pub repository: Option<[String; 2]>,
    pub included: Vec<Regex>,
    pub excluded: Vec<Regex>,
    pub metadata: BTreeMap<String, String>,
    /// What the accounts of the documents above must be allowed, for the Alert and its Provider to exist.
    pub grants: Vec<Grant>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AlertSpec {
    provider_ref: Reference,
    #[serde(default)]
    event_severity: String,
    #[serde(default)]
    event_sources: Vec<EventSource>,
    #[serde(default)]
    inclusion_list: Vec<Written<String>>,
    #[serde(default)]
    exclusion_list: Vec<Written<String>>,
    #[serde(default)]
    event_metadata: BTreeMap<String, String>,
    #[serde(default)]
    summary: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventSource {
    kind: String,
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProviderSpec {
    #[serde(rename = "type")]
    service: Written<String>,
    #[serde(default)]
    address: String,
    #[serde(default)]
    channel: String,
    #[serde(default)]
    username: String,
    secret_ref: Option<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
}

impl Alert {
    pub fn is_about(&self, app: &App) -> bool {
        let document = [&app.from.kind, &app.from.namespace, &app.from.name].map(String::clone);
        // A status is given to the commit that is followed, which says nothing of the files of another source.
        let is_from_elsewhere = app.from.kind == "Kustomization"
            && app.sources.iter().any(|source| source.git.is_some() || source.oci.is_some());
        app.controller == self.controller
            && self.documents.contains(&document)
            && !(self.service.is_forge() && is_from_elsewhere)
    }
}

/// Reads the Alerts of a pool. One that cannot be honoured is a warning, since it must not hold up a release.
pub(super) fn read(pool: &Pool, documents: &[Object], home: Option<&Cluster>) -> Vec<Result<Alert, Diagnostic>> {
    let lockdown = Lockdown::of(pool);
    let mut alerts = Vec::new();
    for given in pool.of_kind(NOTIFICATION, "Alert").filter(|given| !is_suspended(&given.object)) {
        let as_warning = |problem: Diagnostic| {
            let position = problem.position.or(given.object.position);
            Diagnostic {
                severity: Severity::Warning,
                ..problem.about(format!("{:#} sends nothing", given.object.id())).at(position)
            }
        };
        alerts.extend(read_one(given, pool, documents, &lockdown, home).map_err(as_warning).transpose());
    }
    alerts
}

fn read_one(
    given: &Given,
    pool: &Pool,
    documents: &[Object],
    lockdown: &Lockdown,
    home: Option<&Cluster>,
) -> Result<Option<Alert>, Diagnostic> {
    let namespace = given.object.namespace();
    let spec = nodes::spec::<AlertSpec>(known(given)?)?.value;
    let id = ObjectId::new(NOTIFICATION, "Provider", namespace, &spec.provider_ref.name);
    let provider =
        pool.get(&id).ok_or_else(|| Diagnostic::error(format!("{id:#} is not among the rendered objects")))?;
    if is_suspended(&provider.object) {
        return Ok(None);
    }
    let target = nodes::spec::<ProviderSpec>(known(provider)?)?;
    let service = service_of(&target.service)?;
    for field in ["proxy", "proxySecretRef"] {
        nodes::refuse(&target.node, field, "set HTTPS_PROXY for the agent, and remove it")?;
    }
    nodes::refuse(&target.node, "certSecretRef", "add the authority to the agent's trusted ones, and remove it")?;
    nodes::refuse(&target.node, "commitStatusExpr", "a status is named after the Alert and the target; remove it")?;

    let is_confined = lockdown.confines_alerts();
    let is_source = |document: &&Object| {
        let is_in_reach = !is_confined || document.namespace() == namespace;
        is_in_reach && spec.event_sources.iter().any(|source| source.selects(document, namespace))
    };
    let sources: Vec<_> = documents.iter().filter(is_source).collect();
    // `flux bootstrap` makes this source, so it need not be among the rendered objects.
    let name = || super::BOOTSTRAP.into();
    let bootstrap = Object(nodes::map([
        ("kind", "GitRepository".into()),
        ("metadata", nodes::map([("name", name()), ("namespace", name())])),
    ]));
    // What is said of a fetch may name any repository, which a tenant's source is no reason to hear of.
    let repositories =
        sources.iter().copied().filter(|it| it.is(SOURCE, "GitRepository") && it.namespace() == super::BOOTSTRAP);
    let repository = [&bootstrap].into_iter().filter(is_source).chain(repositories).next();

    let mut metadata = spec.event_metadata;
    metadata.extend(nodes::given(&spec.summary).map(|summary| ("summary".to_owned(), summary)));
    // A variable from a Secret may have reached these, and they are sent as they are.
    let secret_values = given.own_secret_values();
    metadata.retain(|_, value| secret_values.iter().all(|secret| !value.contains(secret)));
    Ok(Some(Alert {
        id: given.object.id(),
        position: given.object.position,
        controller: home.map(|cluster| cluster.name.value.clone()),
        context: home.map(|cluster| cluster.context().to_owned()),
        service,
        address: nodes::given(&target.address),
        secret: target.secret_ref.as_ref().map(|secret| ObjectId::new("", "Secret", namespace, &secret.name)),
        is_signed: *target.service == "generic-hmac",
        channel: nodes::given(&target.channel),
        username: nodes::given(&target.username),
        only_errors: spec.event_severity == "error",
        documents: sources.iter().map(|it| [it.kind(), it.namespace(), it.name()].map(String::from)).collect(),
        repository: repository.map(|it| [it.namespace(), it.name()].map(String::from)),
        included: patterns(&spec.inclusion_list)?,
        excluded: patterns(&spec.exclusion_list)?,
        metadata,
        grants: [&given.grants[..], &provider.grants].concat(),
    }))
}

fn known(given: &Given) -> Result<&Object, Diagnostic> {
    given.problems.first().map_or(Ok(&given.object), |problem| Err(problem.clone()))
}

fn service_of(written: &Written<String>) -> Result<Service, Diagnostic> {
    Ok(match written.as_str() {
        "slack" => Service::Slack,
        "msteams" => Service::Teams,
        "generic" | "generic-hmac" => Service::Webhook,
        "github" => Service::Github,
        "gitlab" => Service::Gitlab,
        "gitea" => Service::Gitea,
        other => {
            let problem = written.error(format!("a Provider of the type `{}` is not supported", other.escape_debug()));
            return Err(problem.hint("use slack, msteams, generic, generic-hmac, github, gitlab or gitea"));
        }
    })
}

fn patterns(written: &[Written<String>]) -> Result<Vec<Regex>, Diagnostic> {
    written.iter().map(|text| Regex::new(text).map_err(|_| text.error("this is no regular expression"))).collect()
}

impl EventSource {
    fn selects(&self, document: &Object, own_namespace: &str) -> bool {
        let namespace = if self.namespace.is_empty() { own_namespace } else { &self.namespace };
        let has_labels = self.match_labels.iter().all(|(key, value)| document.label(key) == Some(value));
        (document.kind(), document.namespace()) == (&self.kind, namespace)
            && (self.name == document.name() || (self.name == "*" && has_labels))
    }
}
