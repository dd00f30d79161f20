//! How a weight is written into a route, and read back from it.

use serde_json::json;
use windlass_formats::canary::TrafficRouting;
use windlass_manifest::{Diagnostic, Map, Node, Object, ObjectId};

use crate::Canary;
use crate::canary::Sources;
use crate::objects::{canary_name, sibling};

const ALB_ACTION: &str = "alb.ingress.kubernetes.io/actions.";
const USE_ANNOTATION: &str = "use-annotation";
const NGINX: &str = "nginx.ingress.kubernetes.io/";
const NGINX_WEIGHT: &str = "nginx.ingress.kubernetes.io/canary-weight";
/// The Gateway API takes weights up to a million, and a rule's own are multiplied by 100.
const LARGEST_OWN_WEIGHT: i64 = 10_000;

#[derive(Clone)]
pub(crate) struct Router {
    /// The HTTPRoute or Ingress that the user wrote.
    route: ObjectId,
    service: String,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Gateway,
    Alb { port: i64, sticky_seconds: Option<i64> },
    Nginx { annotations: Map, ingress: String },
}

fn items_mut<'a>(node: &'a mut Node, path: &[&str]) -> impl Iterator<Item = &'a mut Node> + use<'a> {
    node.at_mut(path).and_then(Node::as_list_mut).into_iter().flat_map(|list| list.make_mut())
}

fn is_service(backend: &Node, name: &str, namespace: &str) -> bool {
    backend.str_at(&["name"]) == Some(name)
        && backend.str_at(&["kind"]).is_none_or(|kind| kind == "Service")
        && backend.str_at(&["namespace"]).is_none_or(|other| other == namespace)
}

fn backend_refs(route: &Object) -> impl Iterator<Item = &Node> {
    route.items_at(&["spec", "rules"]).iter().flat_map(|rule| rule.items_at(&["backendRefs"]))
}

fn ingress_backends(ingress: &Object) -> impl Iterator<Item = &Node> {
    let paths = ingress.items_at(&["spec", "rules"]).iter().flat_map(|rule| rule.items_at(&["http", "paths"]));
    let backends = paths.filter_map(|path| path.get("backend")).chain(ingress.at(&["spec", "defaultBackend"]));
    backends.filter_map(|backend| backend.get("service"))
}

impl Router {
    pub fn read(routing: &TrafficRouting, service: &str, sources: &Sources) -> Result<Self, Diagnostic> {
        const FIELD: [&str; 2] = ["spec", "trafficRouting"];
        let ingress = |name: &str| sources.find("networking.k8s.io", "Ingress", name, &FIELD);
        let (route, kind) = if let Some(alb) = &routing.alb {
            let sticky = alb.stickiness_config.as_ref().filter(|config| config.enabled);
            let sticky_seconds = sticky.and_then(|config| config.duration_seconds).map(|seconds| seconds.0);
            (ingress(&alb.ingress)?, Kind::Alb { port: alb.service_port.0, sticky_seconds })
        } else if let Some(nginx) = &routing.nginx {
            let given = nginx.additional_ingress_annotations.iter();
            let annotations =
                given.map(|(key, value)| (format!("{NGINX}{}", key.trim_start_matches(NGINX)), value.node.clone()));
            let name = canary_name(&format!("{}-{}", sources.document.name(), nginx.stable_ingress.0));
            (ingress(&nginx.stable_ingress)?, Kind::Nginx { annotations: annotations.collect(), ingress: name })
        } else {
            let name = routing.gateway.as_ref().map_or("", |gateway| gateway.http_route.as_str());
            (sources.find("gateway.networking.k8s.io", "HTTPRoute", name, &FIELD)?, Kind::Gateway)
        };
        let router = Self { route: route.id(), service: service.into(), kind };
        let refuse = |text: String| sources.error(format!("{} {text}", route.id()), &FIELD);
        if !router.serves(route) {
            return Err(refuse(format!("sends nothing to Service/{service}")).hint("name the route that does"));
        }
        if backend_refs(route).any(|backend| is_service(backend, &canary_name(service), route.namespace())) {
            let hint = format!("name only {service}: Windlass adds the weighted backends");
            return Err(refuse("names the canary's Service".into()).hint(hint));
        }
        if backend_refs(route).any(|backend| backend.i64_at(&["weight"]) > Some(LARGEST_OWN_WEIGHT)) {
            return Err(refuse(format!("has a weight above {LARGEST_OWN_WEIGHT}")).hint("use smaller weights"));
        }
        Ok(router)
    }

    fn serves(&self, route: &Object) -> bool {
        match self.kind {
            Kind::Gateway => backend_refs(route).any(|it| is_service(it, &self.service, route.namespace())),
            Kind::Alb { port, .. } => ingress_backends(route).any(|backend| self.is_alb_backend(backend, port)),
            Kind::Nginx { .. } => {
                let paths = route.items_at(&["spec", "rules"]).iter().flat_map(|it| it.items_at(&["http", "paths"]));
                paths.into_iter().any(|path| path.str_at(&["backend", "service", "name"]) == Some(&self.service))
            }
        }
    }

    /// A backend on another port of the Service is no part of the canary.
    fn is_alb_backend(&self, backend: &Node, port: i64) -> bool {
        backend.str_at(&["name"]) == Some(&self.service)
            && backend.i64_at(&["port", "number"]).is_none_or(|number| number == port)
    }

    fn weigh_backends(&self, route: &mut Object, weight: i64) {
        let namespace = route.namespace().to_owned();
        let is_stable = |backend: &Node| is_service(backend, &self.service, &namespace);
        for rule in
            items_mut(route, &["spec", "rules"]).filter(|it| it.items_at(&["backendRefs"]).iter().any(is_stable))
        {
            let given = rule.items_at(&["backendRefs"]);
            let mut backends = Vec::new();
            for backend in given {
                // Other backends of the rule keep their share.
                let own = backend.i64_at(&["weight"]).unwrap_or(1).clamp(0, LARGEST_OWN_WEIGHT);
                let own = if given.len() == 1 { own.min(1) } else { own };
                let mut stable = backend.clone();
                stable.set_at(&["weight"], own * if is_stable(backend) { 100 - weight } else { 100 });
                backends.push(stable);
                if is_stable(backend) {
                    let mut canary = backend.clone();
                    canary.set_at(&["name"], canary_name(&self.service));
                    canary.set_at(&["weight"], own * weight);
                    backends.push(canary);
                }
            }
            rule.set_at(&["backendRefs"], backends);
        }
    }

    fn weigh_alb(&self, ingress: &mut Object, weight: i64, port: i64, sticky_seconds: Option<i64>) {
        let by_action = |backend: &mut Node| {
            if let Some(service) = backend.get_mut("service").filter(|it| self.is_alb_backend(it, port)) {
                service.set_at(&["port"], json!({"name": USE_ANNOTATION}));
            }
        };
        let paths = items_mut(ingress, &["spec", "rules"]).flat_map(|rule| items_mut(rule, &["http", "paths"]));
        for backend in paths.filter_map(|path| path.get_mut("backend")) {
            by_action(backend);
        }
        if let Some(backend) = ingress.at_mut(&["spec", "defaultBackend"]) {
            by_action(backend);
        }
        let group =
            |name: &str, weight| format!(r#"{{"ServiceName":"{name}","ServicePort":"{port}","Weight":{weight}}}"#);
        let canary = group(&canary_name(&self.service), weight);
        let stable = group(&self.service, 100 - weight);
        let stickiness = sticky_seconds
            .map(|seconds| format!(r#","TargetGroupStickinessConfig":{{"Enabled":true,"DurationSeconds":{seconds}}}"#))
            .unwrap_or_default();
        let action =
            format!(r#"{{"Type":"forward","ForwardConfig":{{"TargetGroups":[{canary},{stable}]{stickiness}}}}}"#);
        ingress.set_at(&["metadata", "annotations", &format!("{ALB_ACTION}{}", self.service)], action);
    }

    fn nginx_ingress(&self, stable: &Object, name: &str, annotations: &Map, weight: i64) -> Object {
        const CLASS: &str = "kubernetes.io/ingress.class";
        const BACKEND: [&str; 3] = ["backend", "service", "name"];
        let rule = |rule: &Node| {
            let paths =
                rule.items_at(&["http", "paths"]).iter().filter(|it| it.str_at(&BACKEND) == Some(&self.service));
            let mut paths: Vec<_> = paths.cloned().collect();
            if paths.is_empty() {
                return None;
            }
            for path in &mut paths {
                path.set_at(&BACKEND, canary_name(&self.service));
            }
            let mut rule = rule.clone();
            rule.set_at(&["http", "paths"], paths);
            Some(rule)
        };
        let mut ingress = sibling(stable, name);
        for field in ["ingressClassName", "tls"] {
            if let Some(value) = stable.at(&["spec", field]) {
                ingress.set_at(&["spec", field], value.clone());
            }
        }
        let rules: Vec<_> = stable.items_at(&["spec", "rules"]).iter().filter_map(rule).collect();
        ingress.set_at(&["spec", "rules"], rules);
        let mut annotate = |key: &str, value: Node| ingress.set_at(&["metadata", "annotations", key], value);
        for (key, value) in annotations.iter() {
            annotate(key, value.clone());
        }
        if let Some(class) = stable.annotation(CLASS) {
            annotate(CLASS, class.into());
        }
        annotate(&format!("{NGINX}canary"), "true".into());
        annotate(NGINX_WEIGHT, weight.to_string().into());
        // The stable Ingress speaks for both: a controller need not give this one an address.
        annotate("argocd.argoproj.io/ignore-healthcheck", "true".into());
        ingress
    }
}

impl Canary {
    /// The route that the user wrote.
    pub fn route_id(&self) -> Option<&ObjectId> {
        self.router.as_ref().map(|router| &router.route)
    }

    /// The object that carries the weight.
    pub fn weighted_id(&self) -> Option<ObjectId> {
        let router = self.router.as_ref()?;
        Some(match &router.kind {
            Kind::Nginx { ingress, .. } => ObjectId { name: ingress.as_str().into(), ..router.route.clone() },
            _ => router.route.clone(),
        })
    }

    /// Whether `route`, which may be of another revision, can carry this canary.
    pub fn fits(&self, route: &Object) -> bool {
        self.router.as_ref().is_some_and(|router| router.route == route.id() && router.serves(route))
    }

    /// The object that gives the canary `weight` percent of what `route` sends to the Service.
    pub fn weighted(&self, route: &Object, weight: i64) -> Option<Object> {
        let router = self.router.as_ref()?;
        let mut route = route.clone();
        match &router.kind {
            Kind::Gateway => router.weigh_backends(&mut route, weight),
            Kind::Alb { port, sticky_seconds } => router.weigh_alb(&mut route, weight, *port, *sticky_seconds),
            Kind::Nginx { annotations, ingress } => route = router.nginx_ingress(&route, ingress, annotations, weight),
        }
        Some(route)
    }

    /// The weight that the live object of [`Self::weighted_id`] carries; None if it carries none that we wrote.
    pub fn weight_in(&self, live: &Object) -> Option<i64> {
        let router = self.router.as_ref()?;
        match router.kind {
            Kind::Gateway => {
                let sum = |name: &str| -> i64 {
                    let backends = backend_refs(live).filter(|backend| is_service(backend, name, live.namespace()));
                    backends.map(|backend| backend.i64_at(&["weight"]).unwrap_or(1)).sum()
                };
                let canary = sum(&canary_name(&router.service));
                (canary * 100).checked_div(canary + sum(&router.service))
            }
            Kind::Alb { .. } => {
                let action = live.annotation(&format!("{ALB_ACTION}{}", router.service))?;
                let action: Node = serde_json::from_str(action).ok()?;
                action.items_at(&["ForwardConfig", "TargetGroups"]).first()?.i64_at(&["Weight"])
            }
            Kind::Nginx { .. } => live.annotation(NGINX_WEIGHT)?.parse().ok(),
        }
    }
}
