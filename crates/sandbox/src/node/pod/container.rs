//! One container's life. Invariant: no I/O; the time is an argument.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_fetch::BackOff;

use super::script::Script;
use super::simulation::{Evaluation, rfc3339};
use crate::node::api::text;

/// How long a container that ends by itself runs, unless its pod says otherwise.
const SHORT_RUN: SignedDuration = SignedDuration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Init,
    Sidecar,
    Main,
}

#[derive(Debug, Clone, Copy)]
struct Exit {
    code: u8,
    /// When the run began, or `None` if it was stopped before it ever ran.
    started: Option<Timestamp>,
    finished: Timestamp,
}

#[derive(Debug)]
enum ContainerState {
    NotStarted,
    Misconfigured { message: String },
    PullFailed { at: Timestamp, message: String },
    PullBackOff { message: String },
    Running { since: Timestamp, ready: bool },
    CrashBackOff { until: Timestamp, message: String },
    Exited(Exit),
}

#[derive(Debug)]
pub struct Container {
    pub name: String,
    pub role: Role,
    /// `Always`, `OnFailure` or `Never`.
    restart_policy: String,
    state: ContainerState,
    last_exit: Option<Exit>,
    restarts: u32,
}

impl Container {
    pub fn new(spec: &Value, is_init: bool, pod_policy: &str) -> Self {
        let (role, restart_policy) = match (is_init, text(&spec["restartPolicy"]), pod_policy) {
            (true, "Always", _) => (Role::Sidecar, "Always"),
            (true, _, "Always") => (Role::Init, "OnFailure"),
            (true, ..) => (Role::Init, pod_policy),
            (false, ..) => (Role::Main, pod_policy),
        };
        let name = text(&spec["name"]).to_owned();
        let restart_policy = restart_policy.to_owned();
        Self { name, role, restart_policy, state: ContainerState::NotStarted, last_exit: None, restarts: 0 }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, ContainerState::Running { .. })
    }

    pub fn has_run(&self) -> bool {
        self.is_running() || self.last_exit.is_some() || self.exit_code().is_some()
    }

    pub fn is_ready(&self) -> bool {
        match self.role {
            Role::Init => self.exit_code() == Some(0),
            Role::Sidecar | Role::Main => matches!(self.state, ContainerState::Running { ready: true, .. }),
        }
    }

    /// Set once it has ended for good.
    pub fn exit_code(&self) -> Option<u8> {
        if let ContainerState::Exited(exit) = self.state { Some(exit.code) } else { None }
    }

    pub fn advance(&mut self, spec: &Value, evaluation: &mut Evaluation) {
        if self.exit_code().is_some() {
            return;
        }
        let script = match Script::read(evaluation.pod, &self.name) {
            Ok(script) => script,
            Err(message) => return self.hold(message, evaluation),
        };
        match self.state {
            ContainerState::Running { .. } => {}
            ContainerState::CrashBackOff { until, .. } if !evaluation.has_reached(until) => return,
            _ => self.start(spec, &script, evaluation),
        }
        if let ContainerState::Running { since, .. } = self.state {
            self.run(since, &script, evaluation);
        }
    }

    /// Ends it, as the kubelet does for a pod that was deleted or has finished at `asked`.
    pub fn stop(&mut self, asked: Timestamp, grace: SignedDuration, evaluation: &mut Evaluation) {
        let exit = match self.state {
            ContainerState::Exited(exit) => exit,
            ContainerState::Running { since, .. } => {
                let stop_time = Script::read(evaluation.pod, &self.name).unwrap_or_default().stop_time;
                if !evaluation.has_passed(asked, stop_time.min(grace)) {
                    return;
                }
                evaluation.normal(self, "Killing", format!("Stopping container {}", self.name));
                // A server shuts down cleanly. A task that is cut short must not count as done.
                let on_sigterm = if self.restart_policy == "Always" { 0 } else { 143 };
                let code = if stop_time > grace { 137 } else { on_sigterm };
                Exit { code, started: Some(since), finished: evaluation.now }
            }
            _ => self.last_exit.unwrap_or(Exit { code: 137, started: None, finished: evaluation.now }),
        };
        self.state = ContainerState::Exited(exit);
    }

    fn start(&mut self, spec: &Value, script: &Script, evaluation: &mut Evaluation) {
        let image = text(&spec["image"]);
        if let Some(error) = &script.image_pull_error {
            return self.fail_to_pull(image, error, script, evaluation);
        }
        if let Some(message) = evaluation.config.environment_problem(evaluation.pod, spec) {
            evaluation.awaits_config = true;
            return self.hold(message, evaluation);
        }
        evaluation.normal(self, "Pulled", format!("Container image {image:?} already present on machine"));
        evaluation.normal(self, "Created", format!("Created container: {}", self.name));
        evaluation.normal(self, "Started", format!("Started container {}", self.name));
        self.restarts = self.restarts.saturating_add(self.last_exit.is_some().into());
        self.state = ContainerState::Running { since: evaluation.now, ready: false };
    }

    fn hold(&mut self, message: String, evaluation: &mut Evaluation) {
        if !matches!(&self.state, ContainerState::Misconfigured { message: old } if *old == message) {
            evaluation.warning(Some(self), "Failed", format!("Error: {message}"));
            self.state = ContainerState::Misconfigured { message };
        }
    }

    fn fail_to_pull(&mut self, image: &str, error: &str, script: &Script, evaluation: &mut Evaluation) {
        if !matches!(self.state, ContainerState::PullFailed { .. } | ContainerState::PullBackOff { .. }) {
            evaluation.normal(self, "Pulling", format!("Pulling image {image:?}"));
            evaluation.warning(Some(self), "Failed", format!("Failed to pull image {image:?}: {error}"));
            evaluation.warning(Some(self), "Failed", "Error: ErrImagePull".into());
            self.state = ContainerState::PullFailed { at: evaluation.now, message: error.to_owned() };
        }
        if matches!(self.state, ContainerState::PullFailed { at, .. } if evaluation.has_passed(at, script.back_off)) {
            let message = format!("Back-off pulling image {image:?}");
            evaluation.normal(self, "BackOff", message.clone());
            evaluation.warning(Some(self), "Failed", "Error: ImagePullBackOff".into());
            self.state = ContainerState::PullBackOff { message: format!("{message}: ErrImagePull: {error}") };
        }
    }

    fn run(&mut self, since: Timestamp, script: &Script, evaluation: &mut Evaluation) {
        let ends = self.restart_policy != "Always" || script.exit_code.is_some();
        let run_time = script.run_time.or(ends.then_some(SHORT_RUN));
        if run_time.is_some_and(|run_time| evaluation.has_passed(since, run_time)) {
            let exit = Exit { code: script.exit_code.unwrap_or(0), started: Some(since), finished: evaluation.now };
            return self.exit(exit, script, evaluation);
        }
        // One that crashes on start is never ready, or a rollout would go on in that instant.
        let crashes_on_start = script.exit_code.is_some() && script.run_time.is_none();
        let ready = !crashes_on_start && script.ready_after.is_some_and(|delay| evaluation.has_passed(since, delay));
        let probe_was_reported = evaluation.now > since && !self.is_ready();
        if script.ready_after.is_none() && !probe_was_reported {
            evaluation.warning(
                Some(self),
                "Unhealthy",
                "Readiness probe failed: the pod is annotated never to be ready".into(),
            );
        }
        self.state = ContainerState::Running { since, ready };
    }

    fn exit(&mut self, exit: Exit, script: &Script, evaluation: &mut Evaluation) {
        if self.restart_policy == "Never" || (self.restart_policy == "OnFailure" && exit.code == 0) {
            self.state = ContainerState::Exited(exit);
            return;
        }
        let back_off = BackOff { first: script.back_off.max(SHORT_RUN).unsigned_abs(), longest: LONGEST_BACK_OFF };
        let failures = self.restarts.saturating_add(1);
        let delay = SignedDuration::try_from(back_off.after(failures)).unwrap_or(SignedDuration::MAX);
        let [name, namespace, uid] = ["name", "namespace", "uid"].map(|field| text(&evaluation.pod["metadata"][field]));
        let pod = format!("{name}_{namespace}({uid})");
        evaluation.warning(
            Some(self),
            "BackOff",
            format!("Back-off restarting failed container {} in pod {pod}", self.name),
        );
        let message = format!("back-off {delay:#} restarting failed container={} pod={pod}", self.name);
        let until = evaluation.now.checked_add(delay).unwrap_or(Timestamp::MAX);
        evaluation.wake_at(until);
        self.last_exit = Some(exit);
        self.state = ContainerState::CrashBackOff { until, message };
    }

    /// `not_started` is the reason to give for a container whose turn has not come.
    pub fn status(&self, spec: &Value, not_started: &str) -> Value {
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let state = match &self.state {
            ContainerState::NotStarted => waiting(not_started, ""),
            ContainerState::Misconfigured { message } => waiting("CreateContainerConfigError", message),
            ContainerState::PullFailed { message, .. } => waiting("ErrImagePull", message),
            ContainerState::PullBackOff { message } => waiting("ImagePullBackOff", message),
            ContainerState::CrashBackOff { message, .. } => waiting("CrashLoopBackOff", message),
            ContainerState::Running { since, .. } => json!({"running": {"startedAt": rfc3339(*since)}}),
            ContainerState::Exited(exit) => exit.state(),
        };
        json!({
            "name": self.name,
            "image": spec["image"],
            "imageID": "",
            "state": state,
            "lastState": self.last_exit.map_or(json!({}), Exit::state),
            "ready": self.is_ready(),
            "started": self.is_running(),
            "restartCount": self.restarts,
        })
    }
}

impl Exit {
    fn state(self) -> Value {
        let reason = match (self.started, self.code) {
            (None, _) => "ContainerStatusUnknown",
            (_, 0) => "Completed",
            _ => "Error",
        };
        json!({"terminated": {
            "exitCode": self.code,
            "reason": reason,
            "startedAt": self.started.map(rfc3339),
            "finishedAt": rfc3339(self.finished),
        }})
    }
}
