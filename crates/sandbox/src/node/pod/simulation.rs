//! One pod's life. Invariant: no I/O; the time and the configuration are arguments.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::config::{Config, containers};
use super::container::{Container, Role};
use crate::node::api::{items, text};
use crate::node::registration;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// Like `spec.containers{api}`; empty for the pod as a whole.
    pub field_path: String,
}

/// One evaluation of a pod: what it goes by, and what comes of it.
pub struct Evaluation<'a> {
    pub pod: &'a Value,
    pub config: &'a Config,
    pub now: Timestamp,
    pub events: Vec<Event>,
    /// When something is next due, if nothing changes before.
    pub wake: Option<Timestamp>,
    pub awaits_config: bool,
}

impl<'a> Evaluation<'a> {
    pub fn new(pod: &'a Value, config: &'a Config, now: Timestamp) -> Self {
        Self { pod, config, now, events: Vec::new(), wake: None, awaits_config: false }
    }

    /// If that time is still to come, the pod is looked at again then.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.wake_at(time);
        }
        self.now >= time
    }

    pub fn has_passed(&mut self, since: Timestamp, duration: SignedDuration) -> bool {
        self.has_reached(since.checked_add(duration).unwrap_or(Timestamp::MAX))
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub fn normal(&mut self, container: &Container, reason: &'static str, message: String) {
        self.events.push(Event { is_warning: false, reason, message, field_path: field_path(container) });
    }

    pub fn warning(&mut self, container: Option<&Container>, reason: &'static str, message: String) {
        let field_path = container.map(field_path).unwrap_or_default();
        self.events.push(Event { is_warning: true, reason, message, field_path });
    }
}

fn field_path(container: &Container) -> String {
    let list = if container.role == Role::Main { "containers" } else { "initContainers" };
    format!("spec.{list}{{{}}}", container.name)
}

enum Volumes {
    Unmounted { problem: Option<String> },
    Mounted,
}

pub struct Simulation {
    address: Ipv4Addr,
    accepted: Timestamp,
    volumes: Volumes,
    /// In the order in which they start.
    containers: Vec<Container>,
    stopping_since: Option<Timestamp>,
    /// Each condition's value, and since when it has had it.
    conditions: HashMap<&'static str, (bool, Timestamp)>,
}

impl Simulation {
    pub fn new(pod: &Value, address: Ipv4Addr, now: Timestamp) -> Self {
        let policy = text(&pod["spec"]["restartPolicy"]);
        let inits = items(&pod["spec"]["initContainers"]).len();
        let containers = containers(pod).enumerate().map(|(index, spec)| Container::new(spec, index < inits, policy));
        Self {
            address,
            accepted: now,
            volumes: Volumes::Unmounted { problem: None },
            containers: containers.collect(),
            stopping_since: None,
            conditions: HashMap::new(),
        }
    }

    /// Whether the next evaluation may start a container, and so needs the pod's ConfigMaps and Secrets.
    pub fn needs_config(&self) -> bool {
        self.stopping_since.is_none() && self.containers.iter().any(|it| !it.is_running() && it.exit_code().is_none())
    }

    /// Whether nothing runs, and nothing ever will again.
    pub fn has_ended(&self) -> bool {
        self.stopping_since.is_some() && !self.containers.iter().any(Container::is_running)
    }

    /// Does all that is due, and returns the pod's status.
    pub fn advance(&mut self, evaluation: &mut Evaluation) -> Value {
        let is_deleted = !evaluation.pod["metadata"]["deletionTimestamp"].is_null();
        if !is_deleted && self.stopping_since.is_none() && self.mount(evaluation) {
            self.run_containers(evaluation);
        }
        if is_deleted || self.is_finished() {
            let since = *self.stopping_since.get_or_insert(evaluation.now);
            let grace = evaluation.pod["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or_default();
            // Those that never ran stay waiting in a pod that failed by itself.
            for container in self.containers.iter_mut().filter(|it| is_deleted || it.has_run()) {
                container.stop(since, SignedDuration::from_secs(grace), evaluation);
            }
        }
        self.status(evaluation.pod, evaluation.now)
    }

    fn mount(&mut self, evaluation: &mut Evaluation) -> bool {
        let Volumes::Unmounted { problem: reported } = &self.volumes else { return true };
        let Some(problem) = evaluation.config.mount_problem(evaluation.pod) else {
            self.volumes = Volumes::Mounted;
            return true;
        };
        if reported.as_ref() != Some(&problem) {
            evaluation.warning(None, "FailedMount", problem.clone());
        }
        self.volumes = Volumes::Unmounted { problem: Some(problem) };
        evaluation.awaits_config = true;
        false
    }

    fn run_containers(&mut self, evaluation: &mut Evaluation) {
        for (container, spec) in self.containers.iter_mut().zip(containers(evaluation.pod)) {
            container.advance(spec, evaluation);
            if holds_up_the_next(container) {
                break;
            }
        }
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(move |container| container.role == role)
    }

    fn is_finished(&self) -> bool {
        self.with_role(Role::Init).any(|it| it.exit_code().is_some_and(|code| code != 0))
            || self.with_role(Role::Main).all(|it| it.exit_code().is_some())
    }

    fn phase(&self) -> &'static str {
        match self.has_ended() {
            true if self.with_role(Role::Main).all(|it| it.exit_code() == Some(0)) => "Succeeded",
            true => "Failed",
            false if self.with_role(Role::Main).all(Container::has_run) => "Running",
            false => "Pending",
        }
    }

    fn status(&mut self, pod: &Value, now: Timestamp) -> Value {
        let inits = items(&pod["spec"]["initContainers"]).len();
        let not_started = if inits == 0 { "ContainerCreating" } else { "PodInitializing" };
        let mut statuses = self.containers.iter().zip(containers(pod)).map(|(it, spec)| it.status(spec, not_started));
        let mut status = json!({
            "phase": self.phase(),
            "startTime": rfc3339(self.accepted),
            "hostIP": registration::ADDRESS,
            "hostIPs": [{"ip": registration::ADDRESS}],
            "initContainerStatuses": statuses.by_ref().take(inits).collect::<Value>(),
            "containerStatuses": statuses.collect::<Value>(),
        });
        if matches!(self.volumes, Volumes::Mounted) {
            status["podIP"] = json!(self.address);
            status["podIPs"] = json!([{"ip": self.address}]);
        }
        status["conditions"] = self.conditions(pod, now);
        status
    }

    fn conditions(&mut self, pod: &Value, now: Timestamp) -> Value {
        let lacking = |reason, words: &str, test: fn(&Container) -> bool| {
            let names: Vec<_> = self.containers.iter().filter(|it| test(it)).map(|it| it.name.as_str()).collect();
            if names.is_empty() {
                return None;
            }
            Some((reason, format!("containers with {words} status: [{}]", names.join(" "))))
        };
        let uninitialized = lacking("ContainersNotInitialized", "incomplete", holds_up_the_next);
        let unready = match self.phase() {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            _ => lacking("ContainersNotReady", "unready", |it| it.role != Role::Init && !it.is_ready()),
        };
        let pod_unready = unready.clone().or_else(|| closed_gate(pod));
        let conditions = [("Initialized", uninitialized), ("ContainersReady", unready), ("Ready", pod_unready)];
        conditions.into_iter().map(|(kind, problem)| self.condition(kind, problem, now)).collect()
    }

    fn condition(&mut self, kind: &'static str, problem: Option<(&str, String)>, now: Timestamp) -> Value {
        let holds = problem.is_none();
        let entry = self.conditions.entry(kind).or_insert((holds, now));
        if entry.0 != holds {
            *entry = (holds, now);
        }
        // In a patch, the nulls remove an earlier reason and message.
        let (reason, message) = problem.unzip();
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": rfc3339(entry.1)})
    }
}

fn holds_up_the_next(container: &Container) -> bool {
    match container.role {
        Role::Init => container.exit_code() != Some(0),
        Role::Sidecar => !container.has_run(),
        Role::Main => false,
    }
}

fn closed_gate(pod: &Value) -> Option<(&'static str, String)> {
    let conditions = items(&pod["status"]["conditions"]);
    let mut gates = items(&pod["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
    let gate = gates.find(|gate| !conditions.iter().any(|it| it["type"] == *gate && it["status"] == "True"))?;
    Some(("ReadinessGatesNotReady", format!("the status of pod readiness gate {gate:?} is not \"True\"")))
}

pub fn rfc3339(time: Timestamp) -> String {
    format!("{time:.0}")
}
