//! Seeded objects, whose few names make references hit, miss and clash.

use fastrand::Rng;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
pub const KINDS: [(&str, &str); 17] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "CronJob"),
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
    ("v1", "ServiceAccount"),
    (RBAC, "Role"),
    (RBAC, "ClusterRole"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRoleBinding"),
    ("networking.k8s.io/v1", "Ingress"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("example.test/v1", "Widget"),
];

pub fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap()
}

pub fn name(rng: &mut Rng) -> &'static str {
    pick(rng, "a a b")
}

pub fn namespace(rng: &mut Rng) -> &'static str {
    pick(rng, "default one two")
}

pub fn some(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    (0..rng.usize(1..=most)).map(|_| make(rng)).collect()
}

/// Drops about half of the entries of `optional`, and adds the others to `map`.
pub fn with_some_of(rng: &mut Rng, mut map: Value, optional: Value) -> Value {
    let kept = optional.as_object().unwrap().clone().into_iter().filter(|_| rng.bool());
    map.as_object_mut().unwrap().extend(kept);
    map
}

pub fn scalar(rng: &mut Rng) -> Value {
    let all =
        [json!("word"), json!("1"), json!("yes"), json!(7), json!(2_000_000), json!(1.5), json!(true), json!("a: b")];
    rng.choice(all).unwrap()
}

/// All but the identity of an object, or of a patch for it.
pub fn body(rng: &mut Rng, kind: &str, is_patch: bool) -> Value {
    let mut parts = Parts { is_patch };
    match kind {
        "Deployment" | "StatefulSet" => {
            let optional = json!({"replicas": rng.u8(1..4), "serviceName": name(rng), "paused": null});
            let spec = json!({"template": parts.template(rng)});
            json!({"spec": with_some_of(rng, spec, optional)})
        }
        "CronJob" => json!({"spec": {"jobTemplate": {"spec": {"template": parts.template(rng)}}}}),
        "Service" => json!({"spec": {"selector": {"app": name(rng)}, "ports": parts.ports(rng, "port")}}),
        "ConfigMap" | "Secret" => json!({"data": {pick(rng, "k l"): scalar(rng)}}),
        "Role" | "ClusterRole" => json!({"rules": [{"resourceNames": [name(rng), name(rng)]}]}),
        "RoleBinding" | "ClusterRoleBinding" => {
            let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": pick(rng, "Role ClusterRole"), "name": name(rng)});
            json!({"roleRef": role, "subjects": some(rng, 2, |rng| reference(rng, "ServiceAccount ServiceAccount User"))})
        }
        "Ingress" => {
            json!({"spec": {"defaultBackend": {"service": {"name": name(rng)}}, "tls": [{"secretName": name(rng)}]}})
        }
        "HorizontalPodAutoscaler" => json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": name(rng)}}}),
        "ValidatingWebhookConfiguration" => {
            json!({"webhooks": [{"name": name(rng), "clientConfig": {"service": reference(rng, "Service")}}]})
        }
        "Widget" => {
            json!({"spec": {"source": name(rng), pick(rng, "k l"): scalar(rng), "template": parts.template(rng)}})
        }
        _ => json!({"imagePullSecrets": [{"name": name(rng)}]}),
    }
}

fn reference(rng: &mut Rng, kinds: &'static str) -> Value {
    let (fixed, optional) =
        (json!({"kind": pick(rng, kinds), "name": pick(rng, "a a b default")}), json!({"namespace": namespace(rng)}));
    with_some_of(rng, fixed, optional)
}

struct Parts {
    is_patch: bool,
}

impl Parts {
    fn item(&self, rng: &mut Rng, key: Value, mut optional: Value) -> Value {
        if self.is_patch && rng.u8(..3) == 0 {
            optional["$patch"] = pick(rng, "delete delete replace").into();
        }
        with_some_of(rng, key, optional)
    }

    fn template(&mut self, rng: &mut Rng) -> Value {
        let volume = |rng: &mut Rng| {
            let (key, optional) = (
                json!({"name": name(rng)}),
                json!({"configMap": {"name": name(rng)}, "secret": {"secretName": name(rng)}}),
            );
            self.item(rng, key, optional)
        };
        let optional =
            json!({"serviceAccountName": name(rng), "volumes": some(rng, 2, volume), "initContainers": null});
        let spec = json!({"containers": some(rng, 2, |rng| self.container(rng))});
        json!({"metadata": {"labels": {"app": name(rng)}}, "spec": with_some_of(rng, spec, optional)})
    }

    fn container(&self, rng: &mut Rng) -> Value {
        let variable = |rng: &mut Rng| {
            let (key, optional) = (json!({"name": pick(rng, "A B C")}), json!({"value": scalar(rng)}));
            self.item(rng, key, optional)
        };
        let optional = json!({
            "image": pick(rng, "app app:1 r.test/app:2 r.test:5000/db db@sha256:12"),
            "args": ["$(V0)", "x$(V1)"],
            "env": some(rng, 3, variable),
            "envFrom": [{"configMapRef": {"name": name(rng)}}, {"secretRef": {"name": name(rng)}}],
            "ports": self.ports(rng, "containerPort"),
        });
        let key = json!({"name": pick(rng, "main main side")});
        self.item(rng, key, optional)
    }

    fn ports(&self, rng: &mut Rng, key: &str) -> Value {
        some(rng, 3, |rng| {
            let (key, optional) = (
                json!({key: rng.u8(1..4)}),
                json!({"protocol": pick(rng, "TCP TCP UDP"), "name": pick(rng, "p q r s")}),
            );
            self.item(rng, key, optional)
        })
    }
}
