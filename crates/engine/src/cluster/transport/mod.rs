//! Sends one request: within the bound on concurrency, with a deadline, and again where that is safe.

mod call;
mod errors;
mod log;
mod outage;
mod retry;
mod throttle;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use call::Call;
pub(super) use call::{JSON, JSON_PATCH, Reply, SERVER_SIDE_APPLY, escape};
pub(super) use errors::{Failure, describe_error, local_rejection, rejection_of_answer, rejection_of_status};
use futures::future::BoxFuture;
use futures::{AsyncBufRead, TryStreamExt};
use http::header::RETRY_AFTER;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
pub(super) use log::LoggedAttempt;
use outage::Outages;
use serde::de::DeserializeOwned;
use throttle::Throttle;
use tokio::time::{Instant, sleep, timeout};
use windlass_plan::Rejection;

use super::Cluster;

/// The code of the rejection of an answer that has passed its call's limit.
pub(super) const TOO_LARGE: u16 = 413;

/// The client of one API server, and what all requests to it share.
pub(super) struct Transport {
    pub client: kube::Client,
    pub request_timeout: Duration,
    throttle: Throttle,
    outages: Outages,
    /// Whether the server has ever answered with anything but a refusal of the credentials.
    has_answered: AtomicBool,
}

impl Transport {
    pub fn new(client: kube::Client, request_timeout: Option<Duration>) -> Self {
        let request_timeout = request_timeout.unwrap_or(retry::REQUEST_TIMEOUT);
        Self {
            client,
            request_timeout,
            throttle: Throttle::default(),
            outages: Outages::new(retry::outage_budget(request_timeout)),
            has_answered: AtomicBool::new(false),
        }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn outage_budget(&self) -> Duration {
        retry::outage_budget(self.request_timeout)
    }

    /// Returns the last failure of a request as its caller is to see it.
    fn give_up(&self, mut failure: Failure, failures: u32, is_repeat: bool) -> Failure {
        if failure.is_outage() {
            self.outages.give_up(&failure);
            if failures > 1 {
                failure.rejection.message += &format!(" (tried {failures} times)");
            }
        }
        failure.rejection.is_repeat = is_repeat;
        failure
    }
}

impl Cluster {
    /// Sends a request, and parses its answer.
    pub(crate) async fn fetch<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Rejection> {
        self.send(call).await?.parse()
    }

    pub(crate) async fn send(&self, call: Call<'_>) -> Result<Reply, Rejection> {
        self.send_keeping_cause(call).await.map_err(|failure| failure.rejection)
    }

    /// Sends a request like [`Self::send`], for a caller that needs the library's error.
    pub(super) async fn send_keeping_cause(&self, call: Call<'_>) -> Result<Reply, Failure> {
        let transport = &self.shared.transport;
        let queued_at = Instant::now();
        // The permit is kept through the pauses, so that a struggling server gets no new requests in their place.
        let _permit = if self.is_urgent { None } else { Some(transport.throttle.acquire().await) };
        if let Some(failure) = transport.outages.given_up_since(queued_at) {
            return Err(failure);
        }
        self.send_with_retries(&call).await
    }

    /// The future is boxed, since thousands of requests wait for a permit at once.
    fn send_with_retries<'a>(&'a self, call: &'a Call<'a>) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let transport = &self.shared.transport;
            let mut deadline = transport.request_timeout;
            let mut failures = 0;
            let mut first_failure = None;
            let mut is_repeat = false;
            let mut is_known_ready = false;
            loop {
                let fence_guard = match &self.fence {
                    Some(fence) if call.is_write() => Some(fence.pass().await?),
                    _ => None,
                };
                let round = transport.throttle.round();
                let result = self.attempt(call, deadline).await;
                drop(fence_guard);
                let mut failure = match result {
                    Ok(reply) => {
                        transport.outages.note_success();
                        transport.throttle.succeeded();
                        return Ok(reply);
                    }
                    Err(failure) => failure,
                };
                failures += 1;
                let outage_began = transport.outages.note_failure(&failure);

                // A server that has just started forbids everything until it has read its roles. It may get ready between
                // a refusal and our question, so only a refusal that follows its yes is believed.
                failure.may_be_starting =
                    failure.rejection.code == 403 && !is_known_ready && transport.outages.was_away_lately();
                is_known_ready = failure.may_be_starting && self.attempt(&Call::get("/readyz"), deadline).await.is_ok();
                if failure.is_push_back() {
                    transport.throttle.pushed_back(round);
                }

                let first_failure = *first_failure.get_or_insert_with(Instant::now);
                let failing_since = outage_began.map_or(first_failure, |began| began.min(first_failure));
                let pause = failure.pause(failures, retry::jitter());
                let has_time = failing_since.elapsed().saturating_add(pause) < transport.outage_budget();
                if !has_time || failures >= failure.attempts(transport.has_answered.load(Ordering::Relaxed)) {
                    return Err(transport.give_up(failure, failures, is_repeat));
                }

                is_repeat |= failure.may_have_happened();
                if failure.has_timed_out {
                    deadline = transport.outage_budget().min(deadline * 2);
                }
                log::log_retry(call, &self.mask, &failure, failures, pause);
                sleep(pause).await;
            }
        })
    }

    /// Sends a request once, and reads all of its answer within `deadline`.
    async fn attempt(&self, call: &Call<'_>, deadline: Duration) -> Result<Reply, Failure> {
        let mut logged = LoggedAttempt::begin(&call.method, &call.url, &self.mask);
        let exchange = async {
            let (head, body) = self.start(call, &mut logged).await?.into_parts();
            let body = Limited::new(body, call.most_bytes).collect().await.map_err(|why| {
                match why.downcast::<kube::Error>() {
                    Ok(why) => Failure::of_library(*why),
                    // The code says that no second attempt would mend this.
                    Err(_) => Rejection { code: TOO_LARGE, ..local_rejection("the answer is too large".into()) }.into(),
                }
            })?;
            let body = body.to_bytes();
            Ok::<_, Failure>((head, body))
        };
        let (head, body) = timeout(deadline, exchange).await.map_err(|_| Failure::timed_out(deadline))??;
        let code = head.status.as_u16();
        self.shared.transport.has_answered.fetch_or(code != 401, Ordering::Relaxed);
        if head.status.is_success() {
            return Ok(Reply::new(&head.headers, body));
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Err(Failure { retry_after, ..rejection_of_answer(code, &body).into() })
    }

    /// Sends a request once, and leaves the body of its answer to be read as a stream.
    pub(crate) async fn read_stream(&self, call: &Call<'_>) -> Result<impl AsyncBufRead + Unpin + use<>, Rejection> {
        let mut logged = LoggedAttempt::begin(&call.method, &call.url, &self.mask);
        let started = timeout(self.shared.transport.request_timeout, self.start(call, &mut logged)).await;
        let started = started.map_err(|_| local_rejection("the cluster has not answered in time".into()))?;
        let (head, body) = started.map_err(|failure| failure.rejection)?.into_parts();
        if !head.status.is_success() {
            return Err(rejection_of_answer(head.status.as_u16(), &body.collect_bytes().await.unwrap_or_default()));
        }
        Ok(body.into_data_stream().map_err(std::io::Error::other).into_async_read())
    }

    /// Sends a request, and waits for the head of its answer.
    async fn start(&self, call: &Call<'_>, logged: &mut LoggedAttempt<'_>) -> Result<http::Response<Body>, Failure> {
        let response = self.shared.transport.client.send(call.to_request()?).await.map_err(Failure::of_library)?;
        logged.answered(response.status());
        Ok(response)
    }
}
