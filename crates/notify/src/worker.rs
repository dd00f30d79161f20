//! The task of one destination. It gathers what is queued, leaves out what is no news, sends the rest, and notes that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use windlass_fetch::BackOff;
use windlass_formats::project::notify::Service;
use windlass_manifest::Diagnostic;

use crate::credentials::Credentials;
use crate::gathering::Gathering;
use crate::http::Answer;
use crate::ledger::Ledger;
use crate::{CommitStatus, Destination, Home, Message, chat, short_hash, webhook};

const MOST_QUEUED: usize = 20_000;
/// Chats take about one post a second, and GitHub about as many statuses.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
/// A webhook is sent one request after the other for this long. Then they are noted, and other replicas have their turn.
const REQUESTS_FOR: Duration = Duration::from_secs(3);
const RETRY: BackOff = BackOff { first: Duration::from_secs(1), longest: Duration::from_secs(120) };
/// A message of this age is not tried again.
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(1);

type Statuses = BTreeMap<String, CommitStatus>;

/// The handle of the task. Dropping it lets the task send what is queued, and end.
pub(crate) struct Worker {
    destination: watch::Sender<Arc<Destination>>,
    messages: mpsc::Sender<Message>,
    statuses: watch::Sender<Statuses>,
    troubles: mpsc::UnboundedSender<Diagnostic>,
    task: JoinHandle<()>,
}

struct Task {
    destination: watch::Receiver<Arc<Destination>>,
    home: Arc<Home>,
    ledger: Ledger,
    /// How many attempts have failed in a row.
    failures: u32,
    troubles: mpsc::UnboundedSender<Diagnostic>,
}

impl Worker {
    pub fn start(
        destination: Destination,
        home: Arc<Home>,
        ledger: Ledger,
        troubles: mpsc::UnboundedSender<Diagnostic>,
    ) -> Self {
        let is_forge = destination.service.is_forge();
        let (destination, current) = watch::channel(Arc::new(destination));
        let (messages, queue) = mpsc::channel(MOST_QUEUED);
        let (statuses, wanted) = watch::channel(Statuses::new());
        let task = Task { destination: current, home, ledger, failures: 0, troubles: troubles.clone() };
        let task =
            if is_forge { tokio::spawn(task.post_statuses(wanted)) } else { tokio::spawn(task.send_messages(queue)) };
        Self { destination, messages, statuses, troubles, task }
    }

    pub fn reconfigured(self, destination: Destination) -> Self {
        self.destination.send_replace(Arc::new(destination));
        self
    }

    pub fn destination(&self) -> Arc<Destination> {
        self.destination.borrow().clone()
    }

    pub fn queue(&self, message: Message) {
        if self.messages.try_send(message).is_err() {
            let _ = self.troubles.send(self.destination().warning("its queue is full, so messages are dropped"));
        }
    }

    pub fn set_statuses(&self, statuses: Statuses) {
        self.statuses.send_if_modified(|known| std::mem::replace(known, statuses.clone()) != statuses);
    }

    pub fn close(self) -> JoinHandle<()> {
        self.task
    }
}

/// Why something was not sent, and is to be tried again.
struct Setback {
    why: String,
    retry_after: Option<Duration>,
}

impl<T: Into<String>> From<T> for Setback {
    fn from(why: T) -> Self {
        Self { why: why.into(), retry_after: None }
    }
}

impl Setback {
    fn of(answer: &Answer) -> Self {
        Self { why: format!("it answers {}", answer.status), retry_after: answer.retry_after }
    }
}

impl Task {
    async fn send_messages(mut self, mut queue: mpsc::Receiver<Message>) {
        while let Some(first) = queue.recv().await {
            let is_chat = self.destination.borrow().service != Service::Webhook;
            let mut batch = vec![first];
            if is_chat {
                let mut gathering = Gathering::new(&batch[0], Instant::now());
                while let Ok(Some(next)) = timeout_at(gathering.due(), queue.recv()).await {
                    gathering.note(&next, Instant::now());
                    batch.push(next);
                }
            } else {
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MOST_QUEUED));
            }
            while !batch.is_empty() {
                let destination = self.destination.borrow().clone();
                self.ledger.load().await;
                let result = self.send_some(&destination, &mut batch).await;
                self.save().await;
                let Err(setback) = result else {
                    if is_chat && !batch.is_empty() {
                        sleep(BETWEEN_POSTS).await;
                    }
                    continue;
                };
                if !self.back_off(setback).await {
                    return;
                }
                let count = batch.len();
                batch.retain(|message| Timestamp::now().duration_since(message.time) < STALE_AFTER);
                if batch.len() < count {
                    self.warn("messages that have waited for an hour are dropped");
                }
            }
        }
    }

    /// Sends as much of `batch` as one turn allows, and takes out what is sent or is no news.
    async fn send_some(&mut self, destination: &Destination, batch: &mut Vec<Message>) -> Result<(), Setback> {
        let is_chat = destination.service != Service::Webhook;
        let mut turn: Option<(Credentials, Instant)> = None;
        while let Some(first) = batch.first() {
            // A post is about one commit, and a webhook takes one message at a time.
            let count = batch.iter().take_while(|message| is_chat && message.commit == first.commit).count().max(1);
            let (news, states) = self.judge(destination, &batch[..count]);
            if let Some(first) = news.first() {
                let Some((credentials, _)) = &turn else {
                    let credentials = Credentials::read(destination, &self.home).await?;
                    // The replica whose turn it was may have said the same, so the messages are judged again.
                    self.ledger.take_turn().await;
                    turn = Some((credentials, Instant::now()));
                    continue;
                };
                let request = match destination.service {
                    Service::Slack => chat::slack(destination, credentials, &news),
                    Service::Teams => chat::teams(destination, credentials, &news),
                    _ => webhook::request(destination, credentials, &self.home, first),
                };
                self.note_answer(destination, &request.send().await?)?;
            }
            for (key, state) in states {
                self.ledger.set(key, state);
            }
            batch.drain(..count);
            if turn.as_ref().is_some_and(|(_, began)| is_chat || began.elapsed() > REQUESTS_FOR) {
                break;
            }
        }
        Ok(())
    }

    /// Returns the messages that the destination is to be sent, and the states that the ledger has after them.
    fn judge(
        &self,
        destination: &Destination,
        messages: &[Message],
    ) -> (Vec<Message>, BTreeMap<String, Option<String>>) {
        let (mut news, mut states) = (Vec::new(), BTreeMap::new());
        for message in messages {
            let key = message.key(&destination.id);
            let last = states.get(&key).map_or(self.ledger.get(&key), Option::<String>::as_deref);
            let verdict = message.judge(last);
            let relief = if verdict.mends_commit { "the project can be read again; " } else { "" };
            let announced = verdict.announce.map(|event| Message {
                event,
                text: format!("{relief}{}", message.text),
                ..message.clone()
            });
            news.extend(announced.filter(|message| destination.wants(message, verdict.mends_commit)));
            states.insert(key, verdict.state);
        }
        (news, states)
    }

    /// A message that is refused would be so again, and must not hold up the later ones.
    fn note_answer(&mut self, destination: &Destination, answer: &Answer) -> Result<(), Setback> {
        if answer.is_passing() {
            return Err(Setback::of(answer));
        }
        self.failures = 0;
        let refusal = match destination.service {
            _ if !answer.is_success() => Some(Setback::of(answer).why),
            Service::Slack => chat::refusal_of_slack(answer),
            _ => None,
        };
        if let Some(why) = refusal {
            self.warn(&format!("{why}, so a message is dropped"));
        }
        Ok(())
    }

    async fn post_statuses(mut self, mut wanted: watch::Receiver<Statuses>) {
        while wanted.changed().await.is_ok() {
            // A commit that is through at once needs no pending status.
            sleep(BETWEEN_POSTS).await;
            self.ledger.load().await;
            loop {
                let destination = self.destination.borrow().clone();
                if self.next_post(&destination, &mut wanted).is_none() {
                    break;
                }
                let result = self.post_next(&destination, &mut wanted).await;
                self.save().await;
                if let Err(setback) = result
                    && !self.back_off(setback).await
                {
                    return;
                }
            }
        }
    }

    /// The first status that the forge lacks, with its name and its key in the ledger.
    fn next_post(
        &self,
        destination: &Destination,
        wanted: &mut watch::Receiver<Statuses>,
    ) -> Option<(String, String, CommitStatus)> {
        wanted.borrow_and_update().iter().find_map(|(name, status)| {
            let key = short_hash(&format!("{} {name}", destination.id));
            let post = status.post_after(self.ledger.get(&key))?;
            Some((name.clone(), key, post))
        })
    }

    async fn post_next(
        &mut self,
        destination: &Destination,
        wanted: &mut watch::Receiver<Statuses>,
    ) -> Result<(), Setback> {
        let credentials = Credentials::read(destination, &self.home).await?;
        self.ledger.take_turn().await;
        let Some((name, key, post)) = self.next_post(destination, wanted) else { return Ok(()) };
        let answer = post.request(destination.service, &credentials, &name, destination.link()).send().await?;
        if !answer.is_success() && !post.is_done_with(destination.service, answer.status) {
            return Err(Setback::of(&answer));
        }
        self.failures = 0;
        self.ledger.set(key, Some(post.entry()));
        Ok(())
    }

    /// Warns, and waits until the next attempt is due. There is none once the handle has been dropped.
    async fn back_off(&mut self, Setback { why, retry_after }: Setback) -> bool {
        if self.destination.has_changed().is_err() {
            self.warn(&format!("{why}, so what is left to send is dropped"));
            return false;
        }
        self.warn(&format!("{why}, so it is tried again"));
        self.failures = self.failures.saturating_add(1);
        let pause = RETRY.after(self.failures).max(retry_after.unwrap_or_default());
        let _ = timeout(pause, self.destination.wait_for(|_| false)).await;
        true
    }

    async fn save(&mut self) {
        if let Err(why) = self.ledger.save().await {
            let ledger = &self.home.ledger;
            self.warn(&format!("what was sent cannot be noted in {ledger:#}, so a restart may repeat it: {why}"));
        }
    }

    fn warn(&self, text: &str) {
        // Nobody listens once the agent has stopped.
        let _ = self.troubles.send(self.destination.borrow().warning(text));
    }
}
