//! One container's life. Invariant: no I/O; the time is an argument.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_fetch::BackOff;

use super::script::Script;
use super::simulation::{Step, rfc3339};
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
enum State {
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
    state: State,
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
        Self { name, role, restart_policy, state: State::NotStarted, last_exit: None, restarts: 0 }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub fn has_run(&self) -> bool {
        self.is_running() || self.last_exit.is_some() || self.exit_code().is_some()
    }

    pub fn is_ready(&self) -> bool {
        match self.role {
            Role::Init => self.exit_code() == Some(0),
            Role::Sidecar | Role::Main => matches!(self.state, State::Running { ready: true, .. }),
        }
    }

    /// Set once it has ended for good.
    pub fn exit_code(&self) -> Option<u8> {
        if let State::Exited(exit) = self.state { Some(exit.code) } else { None }
    }

    pub fn advance(&mut self, spec: &Value, step: &mut Step) {
        if self.exit_code().is_some() {
            return;
        }
        let script = match Script::read(step.pod, &self.name) {
            Ok(script) => script,
            Err(message) => return self.hold(message, step),
        };
        match self.state {
            State::Running { .. } => {}
            State::CrashBackOff { until, .. } if !step.has_reached(until) => return,
            _ => self.start(spec, &script, step),
        }
        if let State::Running { since, .. } = self.state {
            self.run(since, &script, step);
        }
    }

    /// Ends it, as the kubelet does for a pod that was deleted or has finished at `asked`.
    pub fn stop(&mut self, asked: Timestamp, grace: SignedDuration, step: &mut Step) {
        let exit = match self.state {
            State::Exited(exit) => exit,
            State::Running { since, .. } => {
                let stop_time = Script::read(step.pod, &self.name).unwrap_or_default().stop_time;
                if !step.has_passed(asked, stop_time.min(grace)) {
                    return;
                }
                step.normal(self, "Killing", format!("Stopping container {}", self.name));
                // A server shuts down cleanly. A task that is cut short must not count as done.
                let on_sigterm = if self.restart_policy == "Always" { 0 } else { 143 };
                let code = if stop_time > grace { 137 } else { on_sigterm };
                Exit { code, started: Some(since), finished: step.now }
            }
            _ => self.last_exit.unwrap_or(Exit { code: 137, started: None, finished: step.now }),
        };
        self.state = State::Exited(exit);
    }

    fn start(&mut self, spec: &Value, script: &Script, step: &mut Step) {
        let image = text(&spec["image"]);
        if let Some(error) = &script.image_pull_error {
            return self.fail_to_pull(image, error, script, step);
        }
        if let Some(message) = step.config.environment_problem(step.pod, spec) {
            step.awaits_config = true;
            return self.hold(message, step);
        }
        step.normal(self, "Pulled", format!("Container image {image:?} already present on machine"));
        step.normal(self, "Created", format!("Created container: {}", self.name));
        step.normal(self, "Started", format!("Started container {}", self.name));
        self.restarts = self.restarts.saturating_add(self.last_exit.is_some().into());
        self.state = State::Running { since: step.now, ready: false };
    }

    fn hold(&mut self, message: String, step: &mut Step) {
        if !matches!(&self.state, State::Misconfigured { message: old } if *old == message) {
            step.warning(Some(self), "Failed", format!("Error: {message}"));
            self.state = State::Misconfigured { message };
        }
    }

    fn fail_to_pull(&mut self, image: &str, error: &str, script: &Script, step: &mut Step) {
        if !matches!(self.state, State::PullFailed { .. } | State::PullBackOff { .. }) {
            step.normal(self, "Pulling", format!("Pulling image {image:?}"));
            step.warning(Some(self), "Failed", format!("Failed to pull image {image:?}: {error}"));
            step.warning(Some(self), "Failed", "Error: ErrImagePull".into());
            self.state = State::PullFailed { at: step.now, message: error.to_owned() };
        }
        if matches!(self.state, State::PullFailed { at, .. } if step.has_passed(at, script.back_off)) {
            let message = format!("Back-off pulling image {image:?}");
            step.normal(self, "BackOff", message.clone());
            step.warning(Some(self), "Failed", "Error: ImagePullBackOff".into());
            self.state = State::PullBackOff { message: format!("{message}: ErrImagePull: {error}") };
        }
    }

    fn run(&mut self, since: Timestamp, script: &Script, step: &mut Step) {
        let ends = self.restart_policy != "Always" || script.exit_code.is_some();
        let run_time = script.run_time.or(ends.then_some(SHORT_RUN));
        if run_time.is_some_and(|run_time| step.has_passed(since, run_time)) {
            let exit = Exit { code: script.exit_code.unwrap_or(0), started: Some(since), finished: step.now };
            return self.exit(exit, script, step);
        }
        // One that crashes on start is never ready, or a rollout would go on in that instant.
        let crashes_on_start = script.exit_code.is_some() && script.run_time.is_none();
        let ready = !crashes_on_start && script.ready_after.is_some_and(|delay| step.has_passed(since, delay));
        let probe_was_reported = step.now > since && !self.is_ready();
        if script.ready_after.is_none() && !probe_was_reported {
            step.warning(
                Some(self),
                "Unhealthy",
                "Readiness probe failed: the pod is annotated never to be ready".into(),
            );
        }
        self.state = State::Running { since, ready };
    }

    fn exit(&mut self, exit: Exit, script: &Script, step: &mut Step) {
        if self.restart_policy == "Never" || (self.restart_policy == "OnFailure" && exit.code == 0) {
            self.state = State::Exited(exit);
            return;
        }
        let back_off = BackOff { first: script.back_off.max(SHORT_RUN).unsigned_abs(), longest: LONGEST_BACK_OFF };
        let failures = self.restarts.saturating_add(1);
        let delay = SignedDuration::try_from(back_off.after(failures)).unwrap_or(SignedDuration::MAX);
        let [name, namespace, uid] = ["name", "namespace", "uid"].map(|field| text(&step.pod["metadata"][field]));
        let pod = format!("{name}_{namespace}({uid})");
        step.warning(Some(self), "BackOff", format!("Back-off restarting failed container {} in pod {pod}", self.name));
        let message = format!("back-off {delay:#} restarting failed container={} pod={pod}", self.name);
        let until = step.now.checked_add(delay).unwrap_or(Timestamp::MAX);
        step.wake_at(until);
        self.last_exit = Some(exit);
        self.state = State::CrashBackOff { until, message };
    }

    /// `not_started` is the reason to give for a container whose turn has not come.
    pub fn status(&self, spec: &Value, not_started: &str) -> Value {
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let state = match &self.state {
            State::NotStarted => waiting(not_started, ""),
            State::Misconfigured { message } => waiting("CreateContainerConfigError", message),
            State::PullFailed { message, .. } => waiting("ErrImagePull", message),
            State::PullBackOff { message } => waiting("ImagePullBackOff", message),
            State::CrashBackOff { message, .. } => waiting("CrashLoopBackOff", message),
            State::Running { since, .. } => json!({"running": {"startedAt": rfc3339(*since)}}),
            State::Exited(exit) => exit.state(),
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
