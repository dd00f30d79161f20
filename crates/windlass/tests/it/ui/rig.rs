//! A running `windlass ui`, and a visitor who reads its pages and sends its forms without a browser.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use http::HeaderMap;

use crate::support::{Run, Running, TestApp, eventually};

pub const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

/// The server is killed when this is dropped.
pub struct Ui {
    /// The address that it has printed.
    pub address: String,
    /// All that it has said at its start.
    pub greeting: String,
    /// Its scheme, host and port.
    pub origin: String,
    /// What `$APP` in a path stands for.
    app: String,
    pub process: Running,
}

impl TestApp {
    pub fn ui(&self) -> Run {
        self.windlass("ui --listen 127.0.0.1:0")
    }
}

impl Ui {
    pub fn start(app: &TestApp, run: Run) -> Self {
        let process = Running::start(run);
        let greeting = process.says("Serving the page");
        let address = greeting.lines().find(|line| line.starts_with("http://")).unwrap().to_owned();
        let origin = address.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        Self { address, greeting, origin, app: app.name.clone(), process }
    }

    pub fn token(&self) -> &str {
        self.address.split_once("?token=").expect("the address has a token").1
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{}", self.origin, path.replace("$APP", &self.app))
    }

    /// Sends one request with these headers, and follows no redirect. A stream is read up to its first news.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Page {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let http: ureq::Agent = config.timeout_global(Some(Duration::from_secs(90))).build().into();
        let request = http::Request::builder().method(method).uri(self.url(path));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let answer = match method {
            "GET" => http.run(request.body(()).unwrap()),
            _ => http.run(request.body(body).unwrap()),
        };
        let (head, mut body) = answer.unwrap().into_parts();
        let request = format!("{method} {path} {headers:?}");
        let mut page = Page { request, status: head.status.as_u16(), headers: head.headers, html: String::new() };
        page.html = if page.header("content-type") == "text/event-stream" {
            let lines = BufReader::new(body.as_reader()).lines().map(Result::unwrap);
            let news = if path.contains("/logs/") { "event: lines" } else { "event: change" };
            lines.skip_while(|line| line != news).nth(1).unwrap_or_default()
        } else {
            body.read_to_string().unwrap()
        };
        page
    }

    /// Opens the address that the server has printed.
    pub fn visitor(&self) -> Visitor<'_> {
        self.welcomed(&self.send("GET", &self.address[self.origin.len()..], &[], ""))
    }

    /// Sends the form of `--sign-in`.
    pub fn sign_in(&self, token: &str) -> Page {
        self.send("POST", "/", &[("origin", &self.origin), FORM], &format!("kubernetes-token={token}"))
    }

    /// The visitor whom this answer has given a cookie.
    #[track_caller]
    pub fn welcomed(&self, answer: &Page) -> Visitor<'_> {
        Visitor { ui: self, cookie: answer.is(303).header("set-cookie").split(';').next().unwrap().into() }
    }
}

pub struct Visitor<'a> {
    ui: &'a Ui,
    pub cookie: String,
}

impl Visitor<'_> {
    /// Follows redirects, and waits for a plan or a run to end.
    #[track_caller]
    pub fn get(&self, path: &str) -> Page {
        let page = eventually(&format!("{path} is complete"), || {
            let page = self.ui.send("GET", path, &[("cookie", &self.cookie)], "");
            let is_running = path.contains("/runs/") && page.heading().ends_with("Running");
            (!is_running && !page.text().contains("Planning…")).then_some(page)
        });
        self.follow(page)
    }

    /// Loads a page until its text holds `words`.
    #[track_caller]
    pub fn sees(&self, path: &str, words: &str) -> Page {
        let mut last = LastSeen(None);
        eventually(&format!("{path} shows {words:?}"), || {
            last.0 = Some(self.get(path));
            last.0.take_if(|page| page.text().contains(words))
        })
    }

    /// Sends a form as the page's own.
    #[track_caller]
    pub fn post(&self, path: &str, fields: &str) -> Page {
        let headers = [("cookie", self.cookie.as_str()), ("origin", &self.ui.origin), FORM];
        self.follow(self.ui.send("POST", path, &headers, fields))
    }

    /// Sends the page's last form, and returns the path of its run without waiting for that to end.
    #[track_caller]
    pub fn begin(&self, page: &Page) -> String {
        let (path, fields) = page.last_form();
        let own = [("origin", self.ui.origin.as_str()), ("sec-fetch-mode", "navigate"), FORM];
        let answer = self.ui.send("POST", &path, &[&own[..], &[("cookie", &self.cookie)]].concat(), &fields);
        answer.is(303).header("location").into()
    }

    /// Sends the page's last form, with its hidden fields.
    #[track_caller]
    pub fn submit(&self, page: &Page) -> Page {
        let (path, fields) = page.last_form();
        self.post(&path, &fields)
    }

    #[track_caller]
    fn follow(&self, page: Page) -> Page {
        if page.status == 303 { self.get(page.header("location")) } else { page }
    }
}

/// It prints its page if a wait fails.
struct LastSeen(Option<Page>);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if let Some(page) = &self.0 {
            eprintln!("{page}");
        }
    }
}

/// One answer. Each assertion shows it when it fails.
pub struct Page {
    request: String,
    pub status: u16,
    headers: HeaderMap,
    pub html: String,
}

fn unescape(html: &str) -> String {
    html.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

fn text_of(html: &str) -> String {
    let pieces = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    unescape(&pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}

/// What is between the brackets of each tag. The server escapes every other bracket.
fn tags_of(html: &str) -> impl Iterator<Item = &str> {
    html.split('<').skip(1).filter_map(|piece| Some(piece.split_once('>')?.0))
}

pub fn attribute(tag: &str, name: &str) -> Option<String> {
    Some(unescape(tag.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0))
}

impl Page {
    /// It is empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        text_of(&self.html)
    }

    pub fn heading(&self) -> String {
        let heading = self.html.split_once("<h1").and_then(|(_, rest)| rest.split_once("</h1>"));
        heading.map(|(inside, _)| text_of(inside)).unwrap_or_default()
    }

    pub fn tags(&self) -> impl Iterator<Item = &str> {
        tags_of(&self.html)
    }

    /// Every address that the page loads or leads to with a GET.
    pub fn links(&self) -> Vec<String> {
        let of_tag = |tag: &str| match attribute(tag, "method") {
            Some(method) => attribute(tag, "action").filter(|_| method == "get"),
            None => ["href", "src", "data-stream"].iter().find_map(|name| attribute(tag, name)),
        };
        self.tags().filter_map(of_tag).filter(|link| !link.starts_with('#')).collect()
    }

    /// The path and the hidden fields of each form that is posted.
    pub fn forms(&self) -> Vec<(String, String)> {
        let field = |tag: &str| {
            attribute(tag, "type").filter(|it| it == "hidden")?;
            Some(format!("{}={}", attribute(tag, "name")?, attribute(tag, "value")?))
        };
        let form = |html: &str| {
            let (tag, inside) = html.split_once("</form>")?.0.split_once('>')?;
            attribute(tag, "method").filter(|it| it == "post")?;
            Some((attribute(tag, "action")?, tags_of(inside).filter_map(field).collect::<Vec<_>>().join("&")))
        };
        self.html.split("<form").skip(1).filter_map(form).collect()
    }

    #[track_caller]
    pub fn last_form(&self) -> (String, String) {
        self.forms().pop().unwrap_or_else(|| panic!("there is no form\n{self}"))
    }

    #[track_caller]
    pub fn is(&self, status: u16) -> &Self {
        assert!(self.status == status, "expected the status {status}\n{self}");
        self
    }

    #[track_caller]
    pub fn has(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "expected {words:?}\n{self}");
        self
    }

    /// Asserts that `words` are neither in the markup nor in a header.
    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Self {
        let all = format!("{:?}{}", self.headers, self.html);
        assert!(!all.contains(words), "did not expect {words:?}\n{}\n{all}", self.request);
        self
    }

    /// Asserts that this is the page of a run that has ended so.
    #[track_caller]
    pub fn ended(&self, outcome: &str) -> &Self {
        assert!(self.heading().ends_with(outcome), "expected the outcome {outcome}\n{self}");
        self
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n--- status: {}\n{}", self.request, self.status, self.text())
    }
}
