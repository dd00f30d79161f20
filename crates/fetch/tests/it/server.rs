//! Serves git repositories over HTTP.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path as UrlPath, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use tempfile::TempDir;

type Headers = [(HeaderName, &'static str); 1];

/// A directory of repositories. Each is served in several ways, which `url` chooses between.
pub struct Server {
    root: TempDir,
    address: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    /// Plain files, which allow no shallow fetch.
    Dumb,
    /// The first version of the smart protocol, which gives a commit only if a branch or a tag names it.
    Smart,
    /// The same protocol, from a server that offers no shallow fetch.
    NoShallow,
}

impl Server {
    pub async fn start() -> Self {
        let root = tempfile::tempdir().unwrap();
        let routes = Router::new()
            .route("/Dumb/{repository}/{*file}", get(file))
            .route("/Smart/{repository}/info/refs", get(advertise))
            .route("/Smart/{repository}/git-upload-pack", post(upload))
            .route("/NoShallow/{repository}/info/refs", get(advertise_without_shallow))
            .route("/NoShallow/{repository}/git-upload-pack", post(upload))
            .with_state(root.path().to_owned());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { root, address }
    }

    pub fn url(&self, protocol: Protocol, repository: &str) -> String {
        format!("http://{}/{protocol:?}/{repository}", self.address)
    }

    pub fn directory(&self, repository: &str) -> PathBuf {
        self.root.path().join(repository)
    }

    /// Runs git in a repository, which is made if it does not exist.
    pub fn git(&self, repository: &str, line: &str) -> String {
        let directory = self.directory(repository);
        if !directory.exists() {
            fs::create_dir(&directory).unwrap();
            self.git(repository, "init --initial-branch main");
        }
        let line = format!("-c user.name=test -c user.email=test@example.test {line}");
        String::from_utf8(run_git(&directory, &line, b"")).unwrap().trim().to_owned()
    }

    /// Commits one file, with whatever else is staged, and returns the commit.
    pub fn commit(&self, repository: &str, file: &str, text: &str) -> String {
        self.git(repository, "status");
        fs::write(self.directory(repository).join(file), text).unwrap();
        for line in [&format!("add {file}"), "commit --message change", "update-server-info"] {
            self.git(repository, line);
        }
        self.git(repository, "rev-parse HEAD")
    }
}

fn run_git(directory: &Path, line: &str, input: &[u8]) -> Vec<u8> {
    let mut git = Command::new("git");
    git.current_dir(directory).args(line.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    // A request that only negotiates ends before upload-pack expects it to.
    assert!(output.status.success() || !input.is_empty(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

async fn file(
    State(root): State<PathBuf>,
    UrlPath((repository, file)): UrlPath<(String, String)>,
) -> impl IntoResponse {
    fs::read(root.join(repository).join(".git").join(file)).map_err(|_| StatusCode::NOT_FOUND)
}

async fn advertise(State(root): State<PathBuf>, UrlPath(repository): UrlPath<String>) -> (Headers, Vec<u8>) {
    let refs = run_git(&root.join(repository), "upload-pack --stateless-rpc --advertise-refs .", b"");
    let body = [b"001e# service=git-upload-pack\n0000", &refs[..]].concat();
    ([(CONTENT_TYPE, "application/x-git-upload-pack-advertisement")], body)
}

async fn advertise_without_shallow(root: State<PathBuf>, repository: UrlPath<String>) -> impl IntoResponse {
    let (headers, body) = advertise(root, repository).await;
    // Words of the same length keep the packet's length right.
    (headers, String::from_utf8(body).unwrap().replace(" shallow ", " unknown ").replace(" deepen-", " absent-"))
}

async fn upload(State(root): State<PathBuf>, UrlPath(repository): UrlPath<String>, body: Bytes) -> impl IntoResponse {
    let pack = run_git(&root.join(repository), "upload-pack --stateless-rpc .", &body);
    ([(CONTENT_TYPE, "application/x-git-upload-pack-result")], pack)
}
