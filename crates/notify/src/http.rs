//! Sends one request, and tries again where that may help. It follows no redirect, which could take a token along.

use std::time::Duration;

use tokio::time::sleep;
use windlass_fetch::BackOff;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const RETRY: BackOff = BackOff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };
const MOST_ATTEMPTS: u32 = 10;
/// The longest `Retry-After` that is obeyed.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_ANSWER: u64 = 64 * 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// The JSON.
    pub body: String,
}

pub(crate) struct Answer {
    pub status: u16,
    pub body: String,
    retry_after: Option<Duration>,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// GitHub answers 403 to a client that is too quick, and says when to come back.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..) || (self.status == 403 && self.retry_after.is_some())
    }
}

impl Request {
    pub fn with_header(mut self, name: &str, value: String) -> Self {
        self.headers.push((name.into(), value));
        self
    }

    /// Sends the request until the server has given its last word. `warn` hears of the first attempt that fails.
    pub async fn send(&self, warn: &(dyn Fn(&str) + Sync)) -> Result<Answer, String> {
        let mut attempts = 0;
        loop {
            let request = self.clone();
            let answer = tokio::task::spawn_blocking(move || request.send_once()).await;
            let answer = answer.unwrap_or_else(|_| Err(Failure::lasting("the request has ended abnormally")));
            attempts += 1;
            let (why, asked_pause) = match answer {
                Ok(answer) if answer.is_passing() => (format!("it answers {}", answer.status), answer.retry_after),
                Ok(answer) => return Ok(answer),
                Err(Failure { why, is_passing: true }) => (why.into(), None),
                Err(Failure { why, .. }) => return Err(why.into()),
            };
            if attempts == MOST_ATTEMPTS {
                return Err(format!("{why}, also after {MOST_ATTEMPTS} attempts"));
            }
            if attempts == 1 {
                warn(&format!("{why}, so it is tried again"));
            }
            sleep(asked_pause.map_or_else(|| RETRY.after(attempts), |pause| pause.min(LONGEST_PAUSE))).await;
        }
    }

    fn send_once(&self) -> Result<Answer, Failure> {
        let client = windlass_fetch::http::client(&self.url, ANSWER_WITHIN, false);
        let agent = client.http_status_as_error(false).max_redirects(0).user_agent("windlass").build().new_agent();
        let request = agent.post(&self.url).content_type("application/json");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request.send(&self.body).map_err(Failure::from)?;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Answer {
            status: response.status().as_u16(),
            retry_after: retry_after.map(Duration::from_secs),
            body: response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_string().unwrap_or_default(),
        })
    }
}

/// Why a request got no answer, in words of our own: the library's may quote the address.
struct Failure {
    why: &'static str,
    is_passing: bool,
}

impl Failure {
    fn lasting(why: &'static str) -> Self {
        Self { why, is_passing: false }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        let why = match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                return Self::lasting("its address, token or a header is malformed");
            }
            ureq::Error::Timeout(_) => "it has not answered in time",
            ureq::Error::HostNotFound => "its host is not known",
            ureq::Error::Rustls(_) | ureq::Error::Tls(_) => "its certificate is not trusted",
            ureq::Error::Io(why) if why.kind() == std::io::ErrorKind::InvalidData => "its certificate is not trusted",
            _ => "it cannot be reached",
        };
        Self { why, is_passing: true }
    }
}
