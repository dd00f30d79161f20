//! Sends one request. It follows no redirect, which could take a token along.

use std::time::Duration;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
/// The longest `Retry-After` that is obeyed.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_ANSWER: u64 = 64 * 1024;

#[derive(Default)]
pub(crate) struct Request {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// The JSON.
    pub body: String,
}

pub(crate) struct Answer {
    pub status: u16,
    pub body: String,
    pub retry_after: Option<Duration>,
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

    /// The error says why no answer has come.
    pub async fn send(self) -> Result<Answer, &'static str> {
        let answer = tokio::task::spawn_blocking(move || self.send_blocking().map_err(in_own_words)).await;
        answer.unwrap_or(Err("the request has ended abnormally"))
    }

    fn send_blocking(&self) -> Result<Answer, ureq::Error> {
        let client = windlass_fetch::http::client(&self.url, ANSWER_WITHIN, false);
        let agent = client.http_status_as_error(false).max_redirects(0).user_agent("windlass").build().new_agent();
        let request = agent.post(&self.url).content_type("application/json");
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request.send(&self.body)?;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(Answer {
            status: response.status().as_u16(),
            retry_after: retry_after.map(|seconds| Duration::from_secs(seconds).min(LONGEST_PAUSE)),
            body: response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_string().unwrap_or_default(),
        })
    }
}

/// The library's own words may quote the address.
fn in_own_words(error: ureq::Error) -> &'static str {
    match error {
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => "its address, token or a header is malformed",
        ureq::Error::Timeout(_) => "it has not answered in time",
        ureq::Error::HostNotFound => "its host is not known",
        ureq::Error::Rustls(_) | ureq::Error::Tls(_) => "its certificate is not trusted",
        ureq::Error::Io(why) if why.kind() == std::io::ErrorKind::InvalidData => "its certificate is not trusted",
        _ => "it cannot be reached",
    }
}
