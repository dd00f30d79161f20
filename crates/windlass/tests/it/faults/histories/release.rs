//! The random releases of an app that has a StatefulSet, a CRD, hooks, a webhook and a canary.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::*;

/// What is wrong with a release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    WebCrashes,
    DatabaseCrashes,
    MigrationFails,
    CheckFails,
    /// The webhook rejects every write to the namespace, since nothing answers for it.
    WebhookIsDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Canary {
    None,
    Unattended,
    Pausing,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub tag: u32,
    pub flaw: Flaw,
    pub web: &'static str,
    pub database: &'static str,
    pub database_tag: u32,
    database_replicas: u32,
    gibibytes: u32,
    has_claim: bool,
    /// The versions of the CRD, of which the last is stored. With none, the release has no CRD.
    versions: &'static [&'static str],
    has_colour: bool,
    has_webhook: bool,
    canary: Canary,
    /// The release has a manifest for the stranger's Secret.
    pub adopts: bool,
}

impl Release {
    pub fn random(tag: u32, flaw: Flaw, rng: &mut Rng) -> Self {
        let mut mostly = |usual, rare| if rng.u8(..4) == 0 { rare } else { usual };
        let (web, database) = (mostly("web", "front"), mostly("db", "store"));
        Self {
            tag,
            flaw,
            web,
            database,
            database_tag: if rng.bool() { tag } else { 0 },
            database_replicas: rng.u32(1..=2),
            gibibytes: rng.u32(1..=3),
            has_claim: rng.bool(),
            versions: rng.choice([&[][..], &["v1"], &["v1"], &["v1", "v2"], &["v2"]]).unwrap(),
            has_colour: rng.bool(),
            has_webhook: rng.bool() || flaw == Flaw::WebhookIsDown,
            canary: rng.choice([Canary::None, Canary::Unattended, Canary::Unattended, Canary::Pausing]).unwrap(),
            // What a completed revision has adopted is the app's to prune.
            adopts: matches!(flaw, Flaw::WebCrashes | Flaw::CheckFails) && rng.bool(),
        }
    }

    /// Whether an apply of this release goes to its end, with no person's help.
    pub fn is_good(&self) -> bool {
        self.flaw == Flaw::None && self.canary != Canary::Pausing
    }

    pub fn objects(&self) -> Vec<Value> {
        let settings = format!("settings-{}", self.tag);
        let flags = if self.tag.is_multiple_of(2) { json!({}) } else { json!({"key": "set"}) };
        let mut objects = vec![
            config_map(&settings, "1"),
            config_map("flags", "").with("/data", flags),
            service("web").with("/spec/selector/app", self.web),
            self.web(&settings),
            self.database(),
        ];
        objects.extend(self.hooks());
        objects.extend(self.custom_objects());
        objects.extend(self.has_claim.then(|| claim("uploads")));
        objects.extend(self.has_webhook.then(|| self.webhook()));
        objects.extend(self.canary());
        if self.adopts {
            objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "signing"}}));
        }
        objects
    }

    fn failing_if(&self, flaw: Flaw, workload: Value) -> Value {
        if self.flaw == flaw { workload.simulating("exit-code", "1").simulating("back-off", "100ms") } else { workload }
    }

    fn web(&self, settings: &str) -> Value {
        let web = deployment(self.web, &format!("web:{}", self.tag)).with("/spec/replicas", 2);
        self.failing_if(Flaw::WebCrashes, web.in_container("envFrom", json!([{"configMapRef": {"name": settings}}])))
    }

    fn database(&self) -> Value {
        let volume = claim("data")
            .with("/spec/storageClassName", "$APP")
            .with("/spec/resources/requests/storage", format!("{}Gi", self.gibibytes));
        let set = deployment(self.database, &format!("db:{}", self.database_tag))
            .with("/kind", "StatefulSet")
            .with("/spec/replicas", self.database_replicas)
            .with("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
            .with("/spec/volumeClaimTemplates", json!([{"metadata": volume["metadata"], "spec": volume["spec"]}]));
        self.failing_if(Flaw::DatabaseCrashes, set)
    }

    fn hooks(&self) -> [Value; 4] {
        let before = |hook: Value| hook.annotated("helm.sh/hook", "pre-install,pre-upgrade");
        [
            before(config_map("address", &self.tag.to_string())),
            before(secret("state", "kept")).annotated("helm.sh/resource-policy", "keep"),
            before(self.failing_if(Flaw::MigrationFails, job(&format!("migrate-{}", self.tag)))),
            self.failing_if(Flaw::CheckFails, job("check")).argo("hook", "PostSync"),
        ]
    }

    fn custom_objects(&self) -> Vec<Value> {
        let Some(stored) = self.versions.last() else { return Vec::new() };
        let mut version = widget_crd()["spec"]["versions"][0].clone();
        if self.has_colour {
            version = version.with("/schema/openAPIV3Schema/properties/spec/properties/colour/type", "string");
        }
        let named = |name: &&str| version.clone().with("/name", *name).with("/storage", name == stored);
        vec![
            widget_crd().with("/spec/versions", self.versions.iter().map(named).collect::<Vec<_>>()),
            widget("own", "small").with("/apiVersion", format!("$APP.test/{stored}")),
        ]
    }

    fn webhook(&self) -> Value {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "$APP"},
            "webhooks": [{"name": "guard.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "failurePolicy": if self.flaw == Flaw::WebhookIsDown { "Fail" } else { "Ignore" },
                "clientConfig": {"service": {"name": "web", "namespace": "$APP", "port": 80}},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$APP"}},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "scope": "Namespaced",
                    "operations": ["CREATE", "UPDATE"]}]}]})
    }

    fn canary(&self) -> Option<Value> {
        let canary = paused_canary().with("/metadata/name", self.web);
        match self.canary {
            Canary::None => None,
            Canary::Unattended => Some(canary.with("/spec/steps", json!([{"setWeight": 50}]))),
            Canary::Pausing => Some(canary),
        }
    }
}
