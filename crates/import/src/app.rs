//! An app that an included document gives.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use windlass_formats::Written;
use windlass_formats::project::{HealthEntry, IgnoreDifferences, Source, VarsFrom};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId, Position};

use crate::{Limits, Tool};

/// The longest name of an app, which is a DNS label.
const LONGEST_NAME: usize = 63;
/// How many digits of a hash end a name that was cut.
const HASH_DIGITS: usize = 8;

#[derive(Clone, Default)]
pub struct App {
    /// It follows from the app's own document alone, since a changed name is another app.
    pub name: String,
    pub tool: Tool,
    pub from: Document,
    /// The documents that have rendered or generated this one, the nearest first. Those of the entry itself have none.
    pub ancestors: Vec<Ancestor>,
    /// The name of the cluster where the controller would run.
    pub controller: Option<String>,
    /// The name of the cluster that the app goes to. It is `None` for the current context.
    pub cluster: Option<String>,
    /// The context of that cluster.
    pub context: Option<String>,
    /// Where the record lives. It is `None` for the namespace of the context.
    pub namespace: Option<String>,
    /// The step of RollingSync, counted from 1. It is 0 for an app that is in none.
    pub step: usize,
    /// The apps that go first, by their index in the same reading. They form no cycle.
    pub after: Vec<usize>,
    pub hold: Option<Hold>,
    /// Why the app cannot be deployed. Any of the other fields may then be incomplete.
    pub problems: Vec<Diagnostic>,
    pub(crate) warnings: Vec<Diagnostic>,
    /// The controller would leave the app's objects running if its document were removed.
    pub outlives_its_document: bool,

    /// The directory that the paths of the sources start in.
    pub base: PathBuf,
    pub sources: Vec<Written<Source>>,
    /// A Namespace that the controller would create with metadata. One that the sources have wins.
    pub managed_namespace: Option<Object>,
    /// The document has no objects of its own, only other documents or nothing. This is told before any render.
    pub is_empty: bool,
    /// For a parent, a digest of the objects that are no documents, if all are known. It may cover secret values.
    pub own_objects: Option<u64>,
    /// The controller prunes the last object of an app, as it does any other.
    pub may_be_empty: bool,
    pub vars: BTreeMap<String, String>,
    pub vars_from: Vec<Written<VarsFrom>>,
    /// The ConfigMaps and Secrets that the app reads, as far as the project itself renders them.
    pub settings: Vec<Object>,
    /// The secret values that may have reached the document or its settings, and must be masked.
    pub secret_values: BTreeSet<String>,
    /// Its sources have secret values in the clear, whatever the access. It is rendered only with decryption.
    pub is_decrypted: bool,
    pub behaviour: Behaviour,
    /// Whom to impersonate for all that is done to the app's objects.
    pub service_account: Option<ServiceAccount>,
    /// What the accounts of the documents above must be allowed, for this one to exist under the controller.
    pub grants: Vec<Grant>,
    /// What its AppProject allows.
    pub limits: Option<Arc<Limits>>,
    pub ignore_differences: Vec<Written<IgnoreDifferences>>,
    pub health: Vec<Written<HealthEntry>>,
    /// The keys of Argo CD's ConfigMap that hold health scripts. The apps of one reading share them.
    pub health_scripts: Option<Arc<Node>>,
}

/// The identity of a document, and where it is written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub position: Option<Position>,
}

/// A document above an app.
#[derive(Clone, Debug)]
pub struct Ancestor {
    pub document: Document,
    /// The controller would go on syncing it, or leave what it has given, if it were removed.
    pub is_kept: bool,
    pub is_by_hand: bool,
}

/// Why an app is not deployed as usual. Each has its reason, in words that follow "held: ".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing deploys the app. Whatever it has deployed stays, and its dependents go on.
    Suspended(String),
    /// `apply` deploys the app, and the agent only reports it.
    ByHand(String),
}

/// How the app is applied. The default is that of a project's own apps.
#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub no_prune: bool,
    /// A person may prune all the same, by asking for it.
    pub prunes_if_confirmed: bool,
    pub no_wait: bool,
    pub no_validate: bool,
    pub no_hooks_on_install: bool,
    pub no_hooks_on_upgrade: bool,
    /// An upgrade leaves the CRDs of a chart's `crds` directory as they are.
    pub keeps_crds_on_upgrade: bool,
    /// The agent deploys what changes in the sources, and leaves drift alone.
    pub leaves_drift: bool,
    pub replace_immutable: bool,
    pub rollback_on_failure: bool,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

/// An account that would have to create a document, or an object that one refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub account: ServiceAccount,
    /// The context of the cluster that the document would lie in.
    pub context: Option<String>,
    pub document: ObjectId,
}

impl App {
    pub fn is_suspended(&self) -> bool {
        matches!(self.hold, Some(Hold::Suspended(_)))
    }

    pub fn parent(&self) -> Option<&Document> {
        self.ancestors.first().map(|ancestor| &ancestor.document)
    }

    pub fn as_ancestor(&self) -> Ancestor {
        let is_by_hand = matches!(self.hold, Some(Hold::ByHand(_)));
        Ancestor { document: self.from.clone(), is_kept: self.outlives_its_document, is_by_hand }
    }

    /// The app's own document and those above it, the nearest first.
    pub fn lineage(&self) -> impl Iterator<Item = Ancestor> {
        [self.as_ancestor()].into_iter().chain(self.ancestors.iter().cloned())
    }

    /// Whether the text has a secret value in it.
    pub fn has_secret_in(&self, text: &str) -> bool {
        self.secret_values.iter().any(|secret| !secret.is_empty() && text.contains(secret))
    }

    /// What must be allowed for a document among the app's objects to exist.
    pub(crate) fn grants_for(&self, document: &Object) -> Vec<Grant> {
        let grant = |account| Grant { account, context: self.context.clone(), document: document.id() };
        let own = self.service_account.clone().map(grant);
        BTreeSet::from_iter(self.grants.iter().cloned().chain(own)).into_iter().collect()
    }

    /// Makes the problems and the warnings fit to be shown. An app that nothing deploys has no problems.
    pub(crate) fn conclude(&mut self) {
        if self.is_suspended() {
            self.problems.clear();
        }
        for problem in self.problems.iter_mut().chain(&mut self.warnings) {
            problem.position = problem.position.or(self.from.position);
        }
        windlass_render::hide_secrets_in(&self.secret_values, &mut self.problems);
        windlass_render::hide_secrets_in(&self.secret_values, &mut self.warnings);
    }
}

impl ServiceAccount {
    /// The name by which the API server knows it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}

impl Document {
    pub fn is_set(&self) -> bool {
        self.kind == "ApplicationSet"
    }

    pub fn of(object: &Object) -> Self {
        Self {
            kind: object.kind().into(),
            namespace: object.namespace().into(),
            name: object.name().into(),
            position: object.position,
        }
    }
}

/// A document is shown as `HelmRelease shop/web`.
impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl Hold {
    pub fn reason(&self) -> &str {
        match self {
            Self::Suspended(reason) | Self::ByHand(reason) => reason,
        }
    }
}

/// The name of the app for a document of this name. One that is too long is cut, and ends in a hash.
pub fn app_name(name: &str) -> String {
    let as_label = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = name.chars().map(as_label).collect();
    let label = label.trim_matches('-');
    if (1..=LONGEST_NAME).contains(&label.len()) {
        return label.to_owned();
    }
    let start = &label[..label.len().min(LONGEST_NAME - HASH_DIGITS - 1)];
    let hash = hex::encode(Sha256::digest(name));
    format!("{start}-{}", &hash[..HASH_DIGITS]).trim_start_matches('-').to_owned()
}
