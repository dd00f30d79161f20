//! Sends notices to the log, to the cluster as Kubernetes Events, and to the project's destinations, without repeating itself.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;
use windlass_deploy::Location;
use windlass_engine::Cluster;
use windlass_manifest::{Diagnostic, ObjectId, api_version};
use windlass_notify::Notifications;

use crate::reconcile::Commit;
use crate::{Notice, Reason};

/// How soon lasting trouble is reported again. Kubernetes keeps an Event for an hour.
const REPEATED_AFTER: Duration = Duration::from_secs(30 * 60);
/// The longest message that the Events API takes.
const LONGEST_MESSAGE: usize = 1024;

pub(crate) struct Notifier<'a> {
    log: &'a dyn Fn(&Notice),
    home: Cluster,
    /// This replica's Lease. Events that are about no app, or that the app's namespace does not take, are about it.
    lease: ObjectId,
    /// The lasting states that have been reported, by app and target.
    reported: HashMap<(Option<String>, Option<String>), Vec<Reported>>,
    pub notifications: Notifications,
    /// The commit whose destinations are in force.
    commit: Option<Rc<Commit>>,
    /// This replica speaks for all of them, of what each has seen for itself.
    pub is_speaker: bool,
}

struct Reported {
    notice: Notice,
    at: Instant,
}

impl<'a> Notifier<'a> {
    pub fn new(log: &'a dyn Fn(&Notice), home: Cluster, lease: ObjectId, notifications: Notifications) -> Self {
        Self { log, home, lease, reported: HashMap::new(), notifications, commit: None, is_speaker: false }
    }

    /// Sends to the destinations of this commit from now on.
    pub fn follow(&mut self, commit: Rc<Commit>) {
        self.notifications.configure(commit.deployer.project());
        self.commit = Some(commit);
    }

    /// Tells the destinations alone. They pass over a state that they have heard of, also from another process.
    pub fn announce(&self, notice: &Notice) {
        let Some(commit) = self.commit.as_ref().filter(|_| notice.app.is_some() || self.is_speaker) else { return };
        let project = commit.deployer.project();
        if project.notify.is_empty() && project.alerts.is_empty() {
            return;
        }
        let index = project
            .units
            .iter()
            .position(|unit| Some(&unit.app) == notice.app.as_ref() && unit.target == notice.target);
        let is_of_commit = notice.commit.as_ref() == Some(&commit.id);
        let subject = index.filter(|_| is_of_commit).and_then(|index| commit.deployer.subject_for(index));
        if let Some(message) = notice.to_message(subject.as_deref()) {
            self.notifications.send(&message, index.map(|index| &project.units[index]));
        }
    }

    /// Reports that a destination is in trouble. No destination is told of that.
    pub fn about_destination(&mut self, warning: Diagnostic) {
        self.log_and_publish(Notice::new(Reason::Warning, "a notification is not delivered").because(warning), None);
    }

    /// Reports something about the agent itself.
    pub fn about_agent(&mut self, notice: Notice) {
        self.about_app(notice, None);
    }

    /// Reports something about an app. `location` is `None` if its cluster was not reached.
    pub fn about_app(&mut self, notice: Notice, location: Option<&Location>) {
        self.announce(&notice);
        self.log_and_publish(notice, location);
    }

    /// Reports something to all but the destinations.
    pub fn log_and_publish(&mut self, notice: Notice, location: Option<&Location>) {
        if !notice.reason.is_progress() && self.is_repeat(&notice) {
            return;
        }
        (self.log)(&notice);
        if notice.reason.makes_event() {
            tokio::spawn(publish(notice, location.cloned(), self.home.clone(), self.lease.clone()));
        }
    }

    /// Remembers the notice, and says whether it is known. Trouble is told once, until something has gone well.
    fn is_repeat(&mut self, notice: &Notice) -> bool {
        let key = (notice.app.clone(), notice.target.clone());
        let is_lasting =
            notice.reason.is_warning() || matches!(notice.reason, Reason::Suspended | Reason::AwaitingApproval);
        let mut reported = self.reported.remove(&key).unwrap_or_default();
        reported.retain(|earlier| {
            // Good news ends all trouble but these two, which hold beside a success.
            let still_holds = is_lasting || matches!(earlier.notice.reason, Reason::Warning | Reason::Orphaned);
            still_holds && earlier.at.elapsed() < REPEATED_AFTER
        });
        let is_repeat = reported.iter().any(|earlier| says_the_same(&earlier.notice, notice));
        if is_lasting && !is_repeat {
            reported.push(Reported { notice: notice.clone(), at: Instant::now() });
        }
        if !reported.is_empty() {
            self.reported.insert(key, reported);
        }
        is_repeat
    }
}

fn says_the_same(a: &Notice, b: &Notice) -> bool {
    let is_of_other_commit = a.reason == Reason::BadCommit && a.commit != b.commit;
    a.reason == b.reason
        && (&a.message, &a.occasion) == (&b.message, &b.occasion)
        && a.diagnostics == b.diagnostics
        && !is_of_other_commit
}

/// Stores the notice as an Event about the app's record, or else about the replica's Lease.
async fn publish(notice: Notice, location: Option<Location>, home: Cluster, lease: ObjectId) {
    let mut message = notice.in_one_line();
    if let Some(Location { cluster, app }) = location
        && create_event(&cluster, &app.record_id(), notice.reason, &message).await
    {
        return;
    }
    if let Some(app) = &notice.app {
        message = format!("{app}: {message}");
    }
    create_event(&home, &lease, notice.reason, &message).await;
}

/// Creates an Event about an object of version v1 in a namespace. Returns whether it was stored.
async fn create_event(cluster: &Cluster, about: &ObjectId, reason: Reason, message: &str) -> bool {
    let now = Timestamp::now();
    let time = format!("{now:.0}");
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:x}", about.name, now.as_nanosecond()), "namespace": about.namespace},
        "involvedObject": {
            "apiVersion": api_version(&about.group, "v1"),
            "kind": about.kind,
            "namespace": about.namespace,
            "name": about.name,
        },
        "type": if reason.is_warning() { "Warning" } else { "Normal" },
        "reason": reason,
        "message": &message[..message.floor_char_boundary(LONGEST_MESSAGE)],
        "source": {"component": "windlass"},
        "reportingComponent": "windlass",
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    });
    cluster.create(&event.into()).await.is_ok()
}
