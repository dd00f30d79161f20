//! A Canary document, joined with the objects that it names and checked against them.

use std::fmt;

use jiff::SignedDuration;
use windlass_formats::canary::{self as document, CanarySpec};
use windlass_formats::{GROUP, Written};
use windlass_manifest::{Diagnostic, Map, Node, Object, ObjectId, Position};

use crate::analysis::Analysis;
use crate::objects::{CANARY_LABEL, canary_name};
use crate::traffic::Router;
use crate::{labels, time};

const DEFAULT_DELAY: i64 = 30;
/// The canary's Service and pod label take the name and a suffix, within 63 characters.
const LONGEST_NAME: usize = 56;

pub fn is_canary(object: &Object) -> bool {
    object.is(GROUP, "Canary")
}

pub fn is_template(object: &Object) -> bool {
    object.group() == "argoproj.io" && matches!(object.kind(), "AnalysisTemplate" | "ClusterAnalysisTemplate")
}

#[derive(Clone)]
pub struct Canary {
    /// As the manifests have it.
    pub deployment: Object,
    pub steps: Vec<Step>,
    /// The analysis that runs beside the steps, and the step at which it starts.
    pub background: Option<(usize, Analysis)>,
    pub position: Option<Position>,
    /// What to tell before this canary starts.
    pub warnings: Vec<Diagnostic>,
    pub(crate) service: Option<Object>,
    pub(crate) router: Option<Router>,
    pub(crate) pod_labels: Map,
    pub(crate) delay: SignedDuration,
}

#[derive(Clone)]
pub enum Step {
    Weight(i64),
    /// Without a duration, until a promotion.
    Pause(Option<SignedDuration>),
    Analysis(Analysis),
    Scale(Scale),
}

#[derive(Clone, Copy)]
pub enum Scale {
    Replicas(i64),
    Percent(i64),
    AsTraffic,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weight(weight) => write!(f, "set the weight to {weight}%"),
            Self::Pause(Some(duration)) => write!(f, "pause for {}", time::show(*duration)),
            Self::Pause(None) => f.write_str("pause until promoted"),
            Self::Analysis(analysis) => write!(f, "analyse {analysis}"),
            Self::Scale(Scale::Replicas(count)) => write!(f, "scale the canary to {count}"),
            Self::Scale(Scale::Percent(percent)) => write!(f, "scale the canary to {percent}% of stable"),
            Self::Scale(Scale::AsTraffic) => f.write_str("scale the canary with its weight"),
        }
    }
}

/// Where a Canary looks for what it names.
pub(crate) struct Sources<'a> {
    pub objects: &'a [Object],
    pub document: &'a Object,
}

impl<'a> Sources<'a> {
    pub fn error(&self, text: impl fmt::Display, field: &[&str]) -> Diagnostic {
        let position = self.document.at(field).and_then(|node| node.position).or(self.document.position);
        Diagnostic::error(format!("{}: {text}", self.document.id())).at(position)
    }

    /// `field` is where the Canary gives the name.
    pub fn find(&self, group: &str, kind: &str, name: &str, field: &[&str]) -> Result<&'a Object, Diagnostic> {
        let is_near = |object: &&Object| {
            object.is(group, kind) && (kind.starts_with("Cluster") || object.namespace() == self.document.namespace())
        };
        let near = || self.objects.iter().filter(is_near);
        near().find(|object| object.name() == name).ok_or_else(|| {
            self.error(format!("the sources have no {kind}/{name} in its namespace"), field)
                .hint("add it to this app's manifests")
                .suggest(name, near().map(Object::name))
        })
    }
}

impl Canary {
    /// The Canaries among `objects`, whose namespaces must be settled.
    pub fn read_all(objects: &[Object]) -> Result<Vec<Self>, Vec<Diagnostic>> {
        let mut canaries = Vec::<Self>::new();
        let mut problems = Vec::new();
        for document in objects.iter().filter(|object| is_canary(object)) {
            let sources = Sources { objects, document };
            match Self::read(&sources) {
                Ok(canary) => {
                    problems.extend(canaries.iter().filter_map(|other| canary.clash(other, &sources)));
                    canaries.push(canary);
                }
                Err(found) => problems.extend(found),
            }
        }
        if problems.is_empty() { Ok(canaries) } else { Err(problems) }
    }

    fn read(sources: &Sources) -> Result<Self, Vec<Diagnostic>> {
        let spec = windlass_formats::Canary::read(sources.document)?.spec;
        let deployment = sources.find("apps", "Deployment", sources.document.name(), &["metadata", "name"])?;
        let service = spec.service.as_ref().map(|name| sources.find("", "Service", name, &["spec", "service"]));
        let service = service.transpose()?;
        let routing = spec.traffic_routing.as_ref().zip(service);
        let router = routing.map(|(routing, service)| Router::read(routing, service.name(), sources)).transpose()?;
        let background = spec.analysis.as_ref().map(|given| {
            let start = given.starting_step.as_ref().and_then(|step| usize::try_from(step.0).ok()).unwrap_or(0);
            Analysis::read(given, deployment, sources).map(|analysis| (start.min(spec.steps.len()), analysis))
        });
        let mut canary = Self {
            deployment: deployment.clone(),
            steps: spec.steps.iter().map(|step| read_step(step, deployment, sources)).collect::<Result<_, _>>()?,
            background: background.transpose()?,
            position: sources.document.position,
            warnings: Vec::new(),
            service: service.cloned(),
            router,
            pod_labels: Map::new(),
            delay: SignedDuration::from_secs(spec.scale_down_delay_seconds.map_or(DEFAULT_DELAY, |seconds| seconds.0)),
        };
        canary.choose_labels(sources)?;
        canary.check_names(sources)?;
        canary.check_steps(&spec)?;
        Ok(canary)
    }

    pub fn id(&self) -> ObjectId {
        self.deployment.id()
    }

    /// The Service through which the stable pods are reached.
    pub fn service_id(&self) -> Option<ObjectId> {
        self.service.as_ref().map(Object::id)
    }

    /// Refuses to start behind a `live` Service that would not give the canary its weight: it keeps its selector
    /// until the promotion.
    pub fn check_against(&self, live: &Object) -> Result<(), Diagnostic> {
        let is_selected = labels::selects(&labels::selector_of(live), &self.pod_labels);
        if is_selected == self.router.is_none() {
            return Ok(());
        }
        let effect = if is_selected { "send the canary traffic at any weight" } else { "send the canary no traffic" };
        let text = format!("{} changes its selector with this release, and until then would {effect}", live.id());
        Err(Diagnostic::error(text).at(self.position).hint("change the selector in a release of its own"))
    }

    /// The weight and the scale that hold at `step`, or after the last.
    pub(crate) fn setting_at(&self, step: usize) -> (i64, Scale) {
        self.steps.iter().take(step.saturating_add(1)).fold((0, Scale::AsTraffic), |(weight, scale), step| match step {
            Step::Weight(weight) => (*weight, scale),
            Step::Scale(scale) => (weight, *scale),
            _ => (weight, scale),
        })
    }

    /// How many pods the Deployment's own strategy may add to `replicas`.
    pub(crate) fn surge(&self, replicas: i64) -> i64 {
        let given = self.deployment.at(&["spec", "strategy", "rollingUpdate", "maxSurge"]);
        let percent = given.and_then(|surge| surge.as_str()?.strip_suffix('%')?.parse::<u16>().ok()).unwrap_or(25);
        let count = given.and_then(Node::as_i64).map(|count| count.clamp(0, replicas));
        count.unwrap_or_else(|| crate::counts::share(replicas, percent.into()))
    }

    fn choose_labels(&mut self, sources: &Sources) -> Result<(), Diagnostic> {
        let labels = self.deployment.at(&["spec", "template", "metadata", "labels"]).and_then(Node::as_map);
        let stable = labels.cloned().unwrap_or_default();
        let mut selectors: Vec<_> = self.service.iter().map(|service| labels::selector_of(service)).collect();
        let is_served = |selector: &Node| {
            selector.entries_at(&["matchLabels"]).next().is_some() && labels::selects(selector, &stable)
        };
        if !selectors.iter().all(is_served) {
            let error =
                sources.error(format!("its Service does not select the pods of {}", self.id()), &["spec", "service"]);
            return Err(error.hint("name the Service that is in front of them"));
        }
        selectors.extend(self.deployment.at(&["spec", "selector"]).cloned());
        let apart =
            if self.router.is_some() { labels::evading(stable.clone(), &selectors) } else { Some(stable.clone()) };
        self.pod_labels = apart.ok_or_else(|| {
            let error =
                sources.error(format!("no labels keep the canary's pods out of the selector of {}", self.id()), &[]);
            error.hint("select them with matchLabels")
        })?;
        self.pod_labels.insert(CANARY_LABEL, self.deployment.name());
        self.warn_of_policies(&stable, sources);
        Ok(())
    }

    fn warn_of_policies(&mut self, stable: &Map, sources: &Sources) {
        let is_policy = |object: &&Object| {
            object.is("networking.k8s.io", "NetworkPolicy") && object.namespace() == self.deployment.namespace()
        };
        let changed = self.pod_labels.iter().filter(|(key, value)| stable.get(key).is_some_and(|old| old != *value));
        let changed: Vec<_> = changed.map(|(key, value)| format!("{key}: {}", value.as_str().unwrap_or(""))).collect();
        for policy in sources.objects.iter().filter(is_policy) {
            let rules = policy.items_at(&["spec", "ingress"]).iter().chain(policy.items_at(&["spec", "egress"]));
            let peers = rules.flat_map(|rule| rule.items_at(&["from"]).iter().chain(rule.items_at(&["to"])));
            let mut selectors = peers.chain(policy.get("spec")).filter_map(|holder| holder.get("podSelector"));
            if selectors.any(|it| labels::selects(it, stable) && !labels::selects(it, &self.pod_labels)) {
                let text =
                    format!("{} selects the pods of {}, but not its canary's", policy.id(), self.deployment.id());
                let hint = format!("make it select `{}` too, or select by another label", changed.join(", "));
                self.warnings.push(Diagnostic::warning(text).at(policy.position).hint(hint));
            }
        }
    }

    fn check_names(&self, sources: &Sources) -> Result<(), Diagnostic> {
        let routed_service = if self.router.is_some() { self.service.as_ref() } else { None };
        for original in routed_service.into_iter().chain([&self.deployment]) {
            let id = ObjectId { name: canary_name(original.name()).into(), ..original.id() };
            if original.name().len() > LONGEST_NAME {
                let text = format!("the name of {} leaves no room for `-canary`", original.id());
                return Err(sources.error(text, &[]).hint(format!("shorten it to {LONGEST_NAME} characters")));
            }
            if let Some(taken) = sources.objects.iter().find(|object| object.id() == id) {
                let error = sources.error(format!("it needs the name {id}, which the manifests use"), &[]);
                return Err(error.at(taken.position).hint("remove that object: Windlass makes it"));
            }
        }
        Ok(())
    }

    fn check_steps(&mut self, spec: &CanarySpec) -> Result<(), Diagnostic> {
        for (index, written) in spec.steps.iter().enumerate() {
            if let (weight @ 1.., Scale::Replicas(0) | Scale::Percent(0)) = self.setting_at(index) {
                let error =
                    written.error(format!("this step would send {weight}% of the traffic to a canary without pods"));
                return Err(error.hint("set the weight to 0 first, or give the canary pods"));
            }
            if matches!(self.steps.get(index), Some(Step::Analysis(analysis)) if analysis.is_endless()) {
                let warning =
                    written.warning("this analysis has an interval and no count, so only a promotion ends it");
                self.warnings.push(warning.hint("give its metrics a `count`"));
            }
        }
        Ok(())
    }

    fn clash(&self, other: &Self, sources: &Sources) -> Option<Diagnostic> {
        let is_routed = self.router.is_some() || other.router.is_some();
        let shared = if self.id() == other.id() {
            self.id()
        } else {
            self.service_id().filter(|id| is_routed && other.service_id().as_ref() == Some(id))?
        };
        Some(sources.error(format!("another Canary has {shared} too"), &[]).hint("remove one of them"))
    }
}

fn read_step(step: &Written<document::Step>, deployment: &Object, sources: &Sources) -> Result<Step, Vec<Diagnostic>> {
    Ok(if let Some(weight) = step.set_weight {
        Step::Weight(weight.0)
    } else if let Some(analysis) = &step.analysis {
        Step::Analysis(Analysis::read(analysis, deployment, sources)?)
    } else if let Some(scale) = &step.set_canary_scale {
        let fixed = scale.replicas.map(|count| Scale::Replicas(count.0));
        Step::Scale(fixed.or(scale.weight.map(|percent| Scale::Percent(percent.0))).unwrap_or(Scale::AsTraffic))
    } else {
        let duration = step.pause.as_ref().and_then(|pause| pause.duration.as_ref());
        Step::Pause(duration.and_then(|duration| time::parse(&duration.0)))
    })
}
