//! The task of one destination. It gathers what is queued, leaves out what is no news, sends the rest, and notes that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use windlass_formats::project::notify::Service;
use windlass_manifest::Diagnostic;

use crate::credentials::Credentials;
use crate::http::{Answer, Request};
use crate::ledger::Ledger;
use crate::{CommitStatus, Destination, Home, Message, chat, short_hash, webhook};

const MOST_QUEUED: usize = 20_000;
/// A post to a chat waits until nothing more has come for this long, so that one commit's apps share it.
const QUIET_FOR: Duration = Duration::from_secs(3);
const GATHERED_FOR_AT_MOST: Duration = Duration::from_secs(15);
/// Chats take about one post a second, and GitHub about as many statuses.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
/// What a webhook has been sent is noted after this many requests.
const REQUESTS_IN_A_BATCH: usize = 200;
/// How soon what could not be sent is tried again.
const TRIED_AGAIN_AFTER: Duration = Duration::from_secs(30);
const MOST_ROUNDS: usize = 10;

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
    troubles: mpsc::UnboundedSender<Diagnostic>,
}

impl Worker {
    pub fn start(destination: Destination, home: Arc<Home>, troubles: mpsc::UnboundedSender<Diagnostic>) -> Self {
        let is_forge = destination.service.is_forge();
        let (destination, current) = watch::channel(Arc::new(destination));
        let (messages, queue) = mpsc::channel(MOST_QUEUED);
        let (statuses, wanted) = watch::channel(Statuses::new());
        let task = Task { destination: current, home, ledger: Ledger::default(), troubles: troubles.clone() };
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

/// Why something was not sent.
enum Undelivered {
    /// The destination has refused it, and would again.
    Refused(String),
    /// The destination or its credentials could not be had.
    Unreachable(String),
}

impl Task {
    async fn send_messages(mut self, mut queue: mpsc::Receiver<Message>) {
        while let Some(first) = queue.recv().await {
            let is_chat = self.destination.borrow().service != Service::Webhook;
            let mut batch = vec![first];
            if is_chat {
                let deadline = Instant::now() + GATHERED_FOR_AT_MOST;
                while let Ok(Some(next)) = timeout_at(deadline.min(Instant::now() + QUIET_FOR), queue.recv()).await {
                    batch.push(next);
                }
            } else {
                batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(REQUESTS_IN_A_BATCH));
            }
            for round in 1.. {
                let destination = self.destination.borrow().clone();
                self.ledger.load(&self.home).await;
                let result = self.send_batch(&destination, &mut batch).await;
                self.save(&destination).await;
                let Err(why) = result else { break };
                let is_last = round == MOST_ROUNDS || queue.is_closed();
                self.warn(
                    &destination,
                    &format!("{why}; {}", if is_last { "messages are dropped" } else { "messages wait" }),
                );
                if is_last {
                    break;
                }
                sleep(TRIED_AGAIN_AFTER).await;
            }
        }
    }

    /// Sends what is news, and takes it out of `batch`. After an error, the rest is still there.
    async fn send_batch(&mut self, destination: &Destination, batch: &mut Vec<Message>) -> Result<(), String> {
        let mut credentials = None;
        while let Some(first) = batch.first() {
            // A post is about one commit, and a webhook takes one message at a time.
            let is_together =
                |message: &&Message| destination.service != Service::Webhook && message.commit == first.commit;
            let count = batch.iter().take_while(is_together).count().max(1);
            let mut states = BTreeMap::new();
            let mut news = Vec::new();
            for message in &batch[..count] {
                let key = message.key(&destination.id);
                let last = states.get(&key).map_or(self.ledger.get(&key), |state: &Option<String>| state.as_deref());
                let verdict = message.judge(last);
                let announced = verdict.announce.map(|event| Message { event, ..message.clone() });
                news.extend(announced.filter(|message| destination.wants(message)));
                states.insert(key, verdict.state);
            }
            if let Some(first) = news.first() {
                let credentials = match &mut credentials {
                    Some(credentials) => credentials,
                    none => none.insert(Credentials::read(destination, &self.home).await?),
                };
                let request = match destination.service {
                    Service::Slack => chat::slack(destination, credentials, &news),
                    Service::Teams => chat::teams(destination, credentials, &news),
                    _ => webhook::request(destination, credentials, &self.home, first),
                };
                match self.deliver(destination, &request, |_| false).await {
                    Ok(()) => {}
                    Err(Undelivered::Refused(why)) => {
                        self.warn(destination, &format!("{why}, so a message is dropped"))
                    }
                    Err(Undelivered::Unreachable(why)) => return Err(why),
                }
            }
            for (key, state) in states {
                self.ledger.set(key, state);
            }
            batch.drain(..count);
            if !news.is_empty() && !batch.is_empty() && destination.service != Service::Webhook {
                self.save(destination).await;
                sleep(BETWEEN_POSTS).await;
            }
        }
        Ok(())
    }

    async fn post_statuses(mut self, mut wanted: watch::Receiver<Statuses>) {
        let mut has_failed = false;
        loop {
            let pause = if has_failed { TRIED_AGAIN_AFTER } else { Duration::MAX };
            if matches!(timeout(pause, wanted.changed()).await, Ok(Err(_))) {
                return;
            }
            // A commit that is through at once needs no pending status.
            sleep(BETWEEN_POSTS).await;
            let statuses = wanted.borrow_and_update().clone();
            let destination = self.destination.borrow().clone();
            self.ledger.load(&self.home).await;
            let result = self.post_all(&destination, &statuses).await;
            has_failed =
                result.inspect_err(|why| self.warn(&destination, &format!("{why}; its statuses wait"))).is_err();
        }
    }

    async fn post_all(&mut self, destination: &Destination, statuses: &Statuses) -> Result<(), String> {
        for (name, status) in statuses {
            let key = short_hash(&format!("{} {name}", destination.id));
            for post in status.posts_after(self.ledger.get(&key)) {
                let credentials = Credentials::read(destination, &self.home).await?;
                let request = post.request(destination.service, &credentials, name, destination.link());
                match self.deliver(destination, &request, |it| post.is_taken_with(destination.service, it.status)).await
                {
                    Ok(()) => {}
                    // The commit that is to be closed may have been pushed away.
                    Err(Undelivered::Refused(_)) if post.commit != status.commit => {}
                    Err(Undelivered::Refused(why) | Undelivered::Unreachable(why)) => return Err(why),
                }
                self.ledger.set(key.clone(), Some(post.entry()));
                self.save(destination).await;
            }
        }
        Ok(())
    }

    async fn deliver(
        &self,
        destination: &Destination,
        request: &Request,
        is_taken: impl Fn(&Answer) -> bool,
    ) -> Result<(), Undelivered> {
        let answer = request.send(&|why| self.warn(destination, why)).await.map_err(Undelivered::Unreachable)?;
        if !answer.is_success() && !is_taken(&answer) {
            return Err(Undelivered::Refused(format!("it answers {}", answer.status)));
        }
        let refusal = chat::refusal_of_slack(&answer).filter(|_| destination.service == Service::Slack);
        refusal.map_or(Ok(()), |why| Err(Undelivered::Refused(why)))
    }

    async fn save(&mut self, destination: &Destination) {
        if let Err(why) = self.ledger.save(&self.home).await {
            let text =
                format!("what was sent cannot be noted in {:#}, so a restart may repeat it: {why}", self.home.ledger);
            self.warn(destination, &text);
        }
    }

    fn warn(&self, destination: &Destination, text: &str) {
        // Nobody listens once the agent has stopped.
        let _ = self.troubles.send(destination.warning(text));
    }
}
