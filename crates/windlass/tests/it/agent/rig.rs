//! A git remote on disk, and agents that follow it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;

use serde_json::Value;

use crate::fixtures::text;
use crate::support::{Run, TestApp, eventually, signal};

impl TestApp {
    /// Commits the test's directory, and pushes it to `.remote.git` in there. Returns the commit.
    pub fn push(&self) -> String {
        let git =
            |line: &str| self.program("git").args("-c user.name=t -c user.email=t@example.com").args(line).succeeds();
        if !self.dir().join(".git").exists() {
            self.write(".gitignore", ".*\n");
            git("init -q -b main");
            git("init -q -b main --bare .remote.git");
            git(&format!("remote add origin {}", self.remote().display()));
        }
        for line in ["add -A", "commit -q --allow-empty -m change", "push -q origin main"] {
            git(line);
        }
        git("rev-parse HEAD").stdout.trim().into()
    }

    pub fn remote(&self) -> PathBuf {
        self.dir().join(".remote.git")
    }

    pub fn agent(&self) -> Run {
        let run =
            self.windlass("agent -n $APP --interval 300ms --listen 127.0.0.1:0 -o json --repo").arg(self.remote());
        run.env("TMPDIR", self.dir().join(".tmp"))
    }
}

/// It is killed when dropped.
pub struct Agent {
    process: Child,
    log: PathBuf,
}

impl Agent {
    pub fn start(app: &TestApp, run: Run) -> Self {
        fs::create_dir_all(app.dir().join(".tmp")).unwrap();
        let log = app.dir().join(format!(".log-{}", fastrand::u32(..)));
        let (mut command, file) = (run.into_command(), File::create(&log).unwrap());
        Self { process: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    /// The id of its process.
    pub fn id(&self) -> String {
        self.process.id().to_string()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Waits for a notice of this reason that holds `words`.
    #[track_caller]
    pub fn says(&self, reason: &str, words: &str) -> Value {
        let is_it = |line: &Value| line["reason"] == reason && line.to_string().contains(words);
        eventually(&format!("the agent says {reason}: {words}"), || self.lines().into_iter().find(is_it))
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let address =
            eventually("the agent listens", || self.lines().first().map(|it| text(&it["address"]).to_owned()));
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: agent\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// The apps that are this replica's and in this state.
    pub fn apps(&self, state: &str) -> Vec<String> {
        let (metrics, state) = (self.get("/metrics").1, format!("state=\"{state}\""));
        let rows = metrics.lines().filter_map(|line| line.strip_prefix("windlass_app_state{app=\""));
        let mut apps: Vec<_> =
            rows.filter(|row| row.contains(&state)).map(|row| row.split('"').next().unwrap().into()).collect();
        apps.sort();
        apps
    }

    /// Waits until it has fetched this many times more, which gives it every chance to do what it must not.
    pub fn fetches(&self, count: u64) {
        let so_far = || {
            let metrics = self.get("/metrics").1;
            let rows = metrics.lines().filter(|line| line.starts_with("windlass_git_fetches_total"));
            rows.map(|row| row.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
        };
        let goal = so_far() + count;
        eventually("the agent has fetched again", || (so_far() >= goal).then_some(()));
    }

    /// Returns the exit code.
    pub fn stop(mut self) -> Option<i32> {
        signal("TERM", &self.id());
        self.process.wait().unwrap().code()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("--- the agent's log:\n{}", self.log());
        }
    }
}
