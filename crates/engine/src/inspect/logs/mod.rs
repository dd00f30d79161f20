//! The logs of an app's pods and hooks, masked.
//!
//! Invariant: a line is masked with the Secrets that its pod uses, which are read before the pod's log is opened.

mod container;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use container::{Container, Cursor};
use futures::stream::{self, BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Redactor, makes_pods};

use super::pods::{PodOwner, pods_of};
use super::redaction::{AppSecrets, Exposure};
use crate::cluster::Cluster;
use crate::observe::read_some;
use crate::store::existing_record;

/// How often new pods and restarted containers are looked for.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A mounted Secret may change under a running pod, which takes the kubelet longer than this.
const SECRETS_FRESH_FOR: Duration = Duration::from_secs(15);
/// The logs of more containers than this are not followed at once. Each holds a connection.
const MOST_FOLLOWED: usize = 100;
const READS_AT_ONCE: usize = 16;
/// The characters that are shown of a line.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Clone, Default)]
pub struct LogOptions {
    pub follow: bool,
    pub since: Option<Duration>,
    /// How many lines of each container to begin with.
    pub tail: Option<u64>,
    /// Read the run before each container's last restart.
    pub previous: bool,
    /// Only the pod of this name, or the pods of the app's object of this name.
    pub pod: Option<String>,
    pub container: Option<String>,
}

/// One masked line. Its JSON is a public format.
#[derive(Clone, Debug, Serialize)]
pub struct LogLine {
    pub pod: String,
    pub container: String,
    pub time: Option<Timestamp>,
    pub text: String,
}

pub enum LogItem {
    Line(LogLine),
    /// Some logs are missing, and the others go on.
    Warning(Diagnostic),
}

/// Streams the logs: first what there is, in the order of time, and then each new line if they are followed.
///
/// An error is the last item.
pub fn logs(cluster: &Cluster, app: &App, options: LogOptions) -> BoxStream<'static, Result<LogItem, Diagnostic>> {
    let reader = Reader {
        cluster: cluster.clone(),
        app: app.clone(),
        options,
        redactor: Redactor::default(),
        learnt_at: None,
        look_at: None,
        containers: HashMap::new(),
        streams: SelectAll::new(),
        queue: VecDeque::new(),
        warnings: Vec::new(),
    };
    let next = |mut reader: Reader| async move { Ok(reader.next().boxed().await?.map(|item| (item, reader))) };
    stream::try_unfold(reader, next).boxed()
}

/// What is known of one container's log.
#[derive(Default)]
struct Known {
    cursor: Cursor,
    is_open: bool,
    /// The state in which the container was when its log was last opened.
    opened_in: String,
}

/// A raw line of a container's log, an error, or `None` at the log's end.
type Piece = (Container, Option<Result<String, Diagnostic>>);

struct Reader {
    cluster: Cluster,
    app: App,
    options: LogOptions,
    redactor: Redactor,
    learnt_at: Option<Instant>,
    /// When to look for pods again. It is `None` before the first look.
    look_at: Option<Instant>,
    containers: HashMap<Container, Known>,
    streams: SelectAll<BoxStream<'static, Piece>>,
    queue: VecDeque<LogItem>,
    /// The warnings that have been given.
    warnings: Vec<Diagnostic>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<LogItem>, Diagnostic> {
        loop {
            if let Some(item) = self.queue.pop_front() {
                return Ok(Some(item));
            }
            let Some(look_at) = self.look_at else {
                self.read_the_past().await?;
                self.look_at = Some(Instant::now());
                continue;
            };
            if !self.options.follow || self.options.previous {
                return Ok(None);
            }
            tokio::select! {
                biased;
                () = sleep_until(look_at) => {
                    // A cluster that is away for a while does not end the logs.
                    if let Err(why) = self.open_new_logs().await {
                        self.warn(why);
                    }
                    self.look_at = Some(Instant::now() + LOOK_EVERY);
                }
                Some((container, piece)) = self.streams.next() => self.on_piece(&container, piece),
            }
        }
    }

    async fn read_the_past(&mut self) -> Result<(), Diagnostic> {
        let (containers, has_pods) = self.look().await?;
        if containers.is_empty() {
            let text = match (has_pods, self.options.previous) {
                (false, _) => "there are no such pods",
                (true, true) => "no such container has been restarted",
                (true, false) => "no such container has started",
            };
            self.warn(Diagnostic::warning(text));
        }
        let read = |(container, _): &(Container, String)| {
            container.lines(&self.cluster, &self.options, &Cursor::default(), false).collect::<Vec<_>>()
        };
        let reads: Vec<_> = containers.iter().map(read).collect();
        let logs: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
        for ((container, _), pieces) in containers.iter().zip(logs) {
            for piece in pieces {
                self.on_piece(container, Some(piece));
            }
        }
        self.queue.make_contiguous().sort_by_key(|item| match item {
            LogItem::Line(line) => line.time,
            LogItem::Warning(_) => None,
        });
        Ok(())
    }

    async fn open_new_logs(&mut self) -> Result<(), Diagnostic> {
        let (containers, _) = self.look().await?;
        self.containers.retain(|container, known| known.is_open || containers.iter().any(|(it, _)| it == container));
        for (container, state) in containers {
            let is_full = self.streams.len() >= MOST_FOLLOWED;
            let known = self.containers.entry(container.clone()).or_default();
            // The log of a container that still runs has ended only because its connection has.
            if known.is_open || (known.opened_in == state && !container::is_running(&state)) {
                continue;
            }
            if is_full {
                let text = format!("only {MOST_FOLLOWED} containers are followed at once");
                self.warn(Diagnostic::warning(text).hint("choose with --pod or --container"));
                break;
            }
            known.cursor.rewind();
            (known.is_open, known.opened_in) = (true, state);
            let lines = container.lines(&self.cluster, &self.options, &known.cursor, true).map(Some);
            self.streams.push(lines.chain(stream::iter([None])).map(move |piece| (container.clone(), piece)).boxed());
        }
        Ok(())
    }

    /// Finds the containers that have a log, each with its state, and learns their secrets. It also says whether
    /// there is any pod.
    async fn look(&mut self) -> Result<(Vec<(Container, String)>, bool), Diagnostic> {
        let Self { cluster, app, options, .. } = &*self;
        let record = existing_record(cluster, app).await?.record;
        let is_stale = self.learnt_at.is_none_or(|at| at.elapsed() > SECRETS_FRESH_FOR);
        if is_stale {
            AppSecrets::read(cluster, app, &record, Exposure::Names).await?;
        }
        let found = read_some(cluster, app, &record, makes_pods).await;
        let owners: Vec<_> = record.inventory.keys().filter_map(|id| PodOwner::of(id, found.live.get(id))).collect();
        let mut pods = pods_of(cluster, &owners).await?;
        if let Some(wanted) = &options.pod {
            let is_wanted = |id: &ObjectId| cluster.mask().text(&id.name) == *wanted;
            pods.retain(|(owner, pod)| is_wanted(owner) || is_wanted(&pod.id()));
        }
        let pods: Vec<&Object> = pods.iter().map(|(_, pod)| pod).collect();
        let containers: Vec<_> = pods.iter().flat_map(|pod| Container::all_of(pod, options)).collect();

        let is_known = |(container, state): &(Container, String)| {
            self.containers.get(container).is_some_and(|known| known.opened_in == *state)
        };
        if is_stale || !containers.iter().all(is_known) {
            let mut secrets = AppSecrets::read(cluster, app, &record, Exposure::Contents).await?;
            secrets.learn_those_of(cluster, &pods).await?;
            if secrets.is_incomplete {
                let text = "the logs are not shown, since these credentials may not read the Secrets to mask in them";
                return Err(Diagnostic::error(text).hint("grant `get` on secrets; `kubectl logs` shows them unmasked"));
            }
            self.redactor = secrets.redactor.remembering(&self.redactor);
            self.learnt_at = Some(Instant::now());
        }
        Ok((containers, !pods.is_empty()))
    }

    fn on_piece(&mut self, container: &Container, piece: Option<Result<String, Diagnostic>>) {
        let known = self.containers.entry(container.clone()).or_default();
        let raw = match piece {
            None => return known.is_open = false,
            Some(Err(why)) => return self.warn(why),
            Some(Ok(raw)) => raw,
        };
        let (time, text) = container::split_time(&raw);
        if known.cursor.advance(time) {
            let mask = self.cluster.mask();
            // The mask comes first, since a value that has been cut would not be found.
            let text = mask.text(&self.redactor.redact(text)).chars().take(LONGEST_LINE).collect();
            let (pod, container) = (mask.text(&container.pod.name), mask.text(&container.name));
            self.queue.push_back(LogItem::Line(LogLine { pod, container, time, text }));
        }
    }

    fn warn(&mut self, problem: Diagnostic) {
        let warning = Diagnostic { hint: problem.hint, ..Diagnostic::warning(self.redactor.redact(&problem.message)) };
        let warning = self.cluster.mask().diagnostic(&warning);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning.clone());
            self.queue.push_back(LogItem::Warning(warning));
        }
    }
}
