//! A server on loopback that stands for a chat, a webhook or a forge.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::fixtures::text;
use crate::support::{TestApp, eventually};

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
    pub is_taken: bool,
}

#[derive(Clone, Copy)]
pub enum Reply {
    /// A status, with any further lines of the head after it, and a body.
    With(&'static str, &'static str),
    /// Success, after a time in which another replica could send the same.
    Slowly,
    Never,
}

pub const OK: Reply = Reply::With("200 OK", "ok");

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    pub fn start(rule: impl Fn(&Post) -> Reply + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { url: format!("http://{}", socket.local_addr().unwrap()), posts: Arc::default() };
        let (posts, rule) = (receiver.posts.clone(), Arc::new(rule));
        std::thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let (posts, rule) = (posts.clone(), rule.clone());
                std::thread::spawn(move || serve(stream, &*rule, &posts));
            }
        });
        receiver
    }

    /// The posts so far whose path begins with `path`.
    pub fn posts(&self, path: &str) -> Vec<Post> {
        self.posts.lock().unwrap().iter().filter(|post| post.path.starts_with(path)).cloned().collect()
    }

    /// Waits for a post to `path` that is taken and holds all of `words`.
    #[track_caller]
    pub fn gets(&self, path: &str, words: &[&str]) -> Post {
        let is_it =
            |post: &Post| post.is_taken && words.iter().all(|it| format!("{} {}", post.path, post.body).contains(it));
        eventually(&format!("{path} gets {words:?}"), || self.posts(path).into_iter().find(is_it))
    }

    /// The events that a webhook has taken about `app`.
    pub fn events(&self, path: &str, app: &str) -> Vec<String> {
        let posts = self.posts(path).into_iter().filter(|post| post.is_taken && post.json["app"] == app);
        posts.map(|post| text(&post.json["event"]).into()).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.posts("").iter().for_each(|post| eprintln!("--- {} {}", post.path, post.body));
        }
    }
}

fn serve(mut stream: TcpStream, rule: &dyn Fn(&Post) -> Reply, posts: &Mutex<Vec<Post>>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.strip_prefix("POST ")?.split(' ').next()?.into();
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, String> = fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
    let mut body = String::new();
    reader.take(headers.get("content-length")?.parse().ok()?).read_to_string(&mut body).ok()?;
    let post = Post { path, headers, json: serde_json::from_str(&body).ok()?, body, is_taken: false };

    let (status, body) = match rule(&post) {
        Reply::With(status, body) => (status, body),
        Reply::Slowly => {
            std::thread::sleep(Duration::from_millis(500));
            ("200 OK", "")
        }
        Reply::Never => {
            posts.lock().unwrap().push(post);
            return stream.read_to_end(&mut Vec::new()).ok().map(drop);
        }
    };
    posts.lock().unwrap().push(Post { is_taken: status.starts_with('2'), ..post });
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len()).ok()
}

impl TestApp {
    /// Adds these entries of `notify` to the project's file.
    pub fn notifying(&self, entries: Value) -> &Self {
        let project = std::fs::read_to_string(self.dir().join("windlass.yaml")).unwrap();
        self.write("windlass.yaml", &format!("{project}notify: {entries}\n"));
        self
    }

    /// The HMAC-SHA256 of `body` in hex, as OpenSSL computes it.
    pub fn hmac(&self, key: &str, body: &str) -> String {
        let path = self.dir().join(".signed");
        std::fs::write(&path, body).unwrap();
        self.program("openssl").args("dgst -sha256 -r -hmac").arg(key).arg(path).succeeds().stdout[..64].into()
    }
}
