//! The ways in from outside: Ingresses, HTTPRoutes and Services of type LoadBalancer.

use windlass_formats::Written;
use windlass_formats::container::Port;
use windlass_formats::workload::BalancerType::{self, Alb, Gateway, Nginx, Nlb, SharedAlbAcrossNamespace};
use windlass_formats::workload::{Controller, LoadBalancer, Scheme};
use windlass_manifest::{Map, Node, Object};

use super::build::{ToNode, layered, map, or};
use super::{Context, container, pod, service};

const TLS_POLICY: &str = "ELBSecurityPolicy-TLS13-1-2-2021-06";

fn api_version_and_kind(kind: BalancerType) -> (&'static str, &'static str) {
    match kind {
        Alb | SharedAlbAcrossNamespace | Nginx => ("networking.k8s.io/v1", "Ingress"),
        Gateway => ("gateway.networking.k8s.io/v1", "HTTPRoute"),
        Nlb => ("v1", "Service"),
    }
}

/// The first Ingress and the first HTTPRoute have the Workload's name.
pub fn name(context: &Context, index: usize, balancer: &LoadBalancer) -> String {
    let mut earlier = context.spec.load_balancers.iter().take(index);
    let is_first = earlier.all(|other| api_version_and_kind(*other.kind) != api_version_and_kind(*balancer.kind));
    context.suffixed(match (&balancer.name, *balancer.kind) {
        (Some(own), _) => own,
        (None, Nlb) => "nlb",
        (None, _) if is_first => return context.name.to_owned(),
        (None, Alb) => "alb",
        (None, SharedAlbAcrossNamespace) => "shared-alb",
        (None, Gateway) => "gateway",
        (None, Nginx) => "nginx",
    })
}

pub fn port<'a>(context: &'a Context, balancer: &LoadBalancer) -> Option<&'a Written<Port>> {
    balancer.port.as_ref().map_or(context.main_port(), |name| context.port_named(name))
}

pub fn objects(context: &Context) -> Vec<Object> {
    let object = |(index, balancer): (usize, &Written<LoadBalancer>)| {
        let route = Route { context, balancer, port: port(context, balancer)?, is_first: index == 0 };
        let (generated, spec) = match *balancer.kind {
            Alb | SharedAlbAcrossNamespace => (route.alb_annotations(), route.ingress("alb")),
            Nginx => (Node::default(), route.ingress("nginx")),
            Gateway => (Node::default(), route.http_route()),
            Nlb => (route.nlb_annotations(), route.nlb()),
        };
        let annotations = layered([generated, balancer.annotations.to_node()]);
        let body = map! {"metadata": map! {"annotations": annotations}, "spec": spec};
        let (api_version, kind) = api_version_and_kind(*balancer.kind);
        let object = context.object(api_version, kind, &name(context, index, balancer), "loadBalancers", body);
        Some(Object(object.because_of(balancer)))
    };
    context.spec.load_balancers.iter().enumerate().filter_map(object).collect()
}

struct Route<'a> {
    context: &'a Context<'a>,
    balancer: &'a LoadBalancer,
    port: &'a Written<Port>,
    is_first: bool,
}

fn prefixed(prefix: &str, annotations: &Node) -> Node {
    Map::from_iter(annotations.entries_at(&[]).map(|(key, value)| (format!("{prefix}{key}"), value.clone()))).into()
}

impl Route<'_> {
    fn has_argo_services(&self) -> bool {
        self.context.controller() == Controller::Argo && self.context.is_routed()
    }

    fn is_weighted_by_argo(&self) -> bool {
        self.is_first && self.has_argo_services()
    }

    /// Under Argo the plain Service selects both versions, and would give a canary traffic at any weight.
    fn stable_service(&self) -> String {
        if self.has_argo_services() { self.context.suffixed("stable") } else { self.context.name.to_owned() }
    }

    fn path(&self) -> Node {
        or(&self.balancer.path, "/")
    }

    fn scheme(&self) -> &'static str {
        match self.balancer.scheme.as_deref() {
            Some(Scheme::InternetFacing) => "internet-facing",
            Some(Scheme::Internal) | None => "internal",
        }
    }

    fn ingress(&self, class: &str) -> Node {
        let balancer = self.balancer;
        // Argo Rollouts writes the action that this refers to. Declaring it here would reset its weights.
        let service = match self.is_weighted_by_argo() && *balancer.kind != Nginx {
            true => map! {"name": self.context.name, "port": map! {"name": "use-annotation"}},
            false => map! {"name": self.stable_service(), "port": map! {"number": self.port.port}},
        };
        let path = map! {"path": self.path(), "pathType": "Prefix", "backend": map! {"service": service}};
        let hosts: Vec<_> = balancer.host.iter().collect();
        map! {
            "ingressClassName": or(&balancer.class_name, class),
            "tls": balancer.tls_secret.as_ref().map(|secret| [map! {"secretName": secret, "hosts": hosts}]),
            "rules": [map! {"host": balancer.host, "http": map! {"paths": [path]}}],
        }
    }

    fn http_route(&self) -> Node {
        let backend = |name: String, weight: Option<i64>| map! {"name": name, "port": self.port.port, "weight": weight};
        let backends = match self.is_weighted_by_argo() {
            true => vec![backend(self.stable_service(), Some(100)), backend(self.context.suffixed("canary"), Some(0))],
            false => vec![backend(self.stable_service(), None)],
        };
        let matches = [map! {"path": map! {"type": "PathPrefix", "value": self.path()}}];
        map! {
            "parentRefs": [or(&self.balancer.gateway, map! {"name": "gateway"})],
            "hostnames": self.balancer.host.as_ref().map(|host| [host]),
            "rules": [map! {"matches": matches, "backendRefs": backends}],
        }
    }

    fn nlb(&self) -> Node {
        let ports =
            self.context.spec.ports.iter().filter(|port| self.balancer.port.is_none() || port.node == self.port.node);
        layered([service::spec(self.context, ports), map! {"type": "LoadBalancer"}])
    }

    /// AWS waits five minutes by default, long after the pod is gone.
    fn target_group_attributes(&self) -> String {
        format!("deregistration_delay.timeout_seconds={}", pod::termination_seconds(self.context).min(3600))
    }

    fn nlb_annotations(&self) -> Node {
        let certificate = &self.balancer.certificate_arn;
        let own = map! {
            "type": "external",
            "nlb-target-type": "ip",
            "scheme": self.scheme(),
            "target-group-attributes": self.target_group_attributes(),
            "ssl-cert": certificate,
            "ssl-negotiation-policy": certificate.as_ref().map(|_| TLS_POLICY),
        };
        layered([
            prefixed("service.beta.kubernetes.io/aws-load-balancer-", &own),
            map! {"external-dns.alpha.kubernetes.io/hostname": self.balancer.host},
        ])
    }

    fn alb_annotations(&self) -> Node {
        let is_shared = *self.balancer.kind == SharedAlbAcrossNamespace;
        let listeners = match &self.balancer.certificate_arn {
            None => map! {"listen-ports": r#"[{"HTTP":80}]"#},
            // A redirect would apply to every member of the group, so a shared ALB gets none.
            Some(certificate) => map! {
                "certificate-arn": certificate,
                "ssl-policy": TLS_POLICY,
                "listen-ports": if is_shared { r#"[{"HTTPS":443}]"# } else { r#"[{"HTTP":80},{"HTTPS":443}]"# },
                "ssl-redirect": (!is_shared).then_some("443"),
            },
        };
        let own = map! {
            "scheme": self.scheme(),
            // Weights, stickiness and Services without node ports all need the pods themselves as targets.
            "target-type": "ip",
            "target-group-attributes": self.target_group_attributes(),
            // All members of a group must agree on the scheme.
            "group.name": is_shared.then(|| or(&self.balancer.group, format!("shared-{}", self.scheme()))),
        };
        prefixed("alb.ingress.kubernetes.io/", &layered([own, listeners, self.alb_health_check()]))
    }

    /// As near to the readiness probe as an ALB can come.
    fn alb_health_check(&self) -> Node {
        if self.port.app_protocol.as_ref().is_some_and(|protocol| protocol.value == "grpc") {
            return map! {"backend-protocol-version": "GRPC"};
        }
        let Some(request) = container::readiness(self.context).and_then(|probe| probe.get("httpGet").cloned()) else {
            return map! {"success-codes": "200-499"};
        };
        let named = request.str_at(&["port"]).and_then(|name| self.context.port_named(name)).map(|port| port.port.0);
        map! {
            "healthcheck-path": request.get("path"),
            "healthcheck-port": request.i64_at(&["port"]).or(named).map(|number| number.to_string()),
            "healthcheck-protocol": request.get("scheme"),
            "success-codes": "200-399",
        }
    }
}
