//! `up` and `down`.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::credentials::{self, Access, KeyAndCertificate, crypto};
use crate::directory::{self, Directory};
use crate::error::{Error, IoContext};
use crate::guard::Guard;
use crate::process::{self, Process};
use crate::programs::{Programs, Sources};
use crate::{control_plane, node};

/// Written last, so that a start that was cut short is not taken for a sandbox that works.
const STARTED: &str = "started";
/// Generous: a loaded CI machine is many times slower than an idle one.
const PATIENCE: Duration = Duration::from_secs(180);

/// A slow step that is about to begin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Installing { with: &'static str, into: PathBuf },
    Downloading { url: String },
    Starting,
}

/// A running sandbox. It outlives this value and this process, unless a [`Guard`] watches it.
pub struct Sandbox {
    dir: PathBuf,
    access: Access,
}

impl Sandbox {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join(credentials::KUBECONFIG)
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.access.server
    }

    /// A certificate that the API server takes as proof of being `user`, a member of `group`.
    pub fn client_certificate(&self, user: &str, group: &str) -> Result<KeyAndCertificate, Error> {
        credentials::client_certificate(&self.dir, user, group)
    }

    /// Changes the object at the API path `path` by a strategic merge patch, as the field manager `manager`.
    pub fn patch(&self, path: &str, manager: &str, patch: &serde_json::Value) -> Result<(), Error> {
        let request = agent(&self.access, PATIENCE)?.patch(format!("{}{path}", self.access.server));
        let request = request.query("fieldManager", manager).content_type("application/strategic-merge-patch+json");
        let sent = request.header("Authorization", format!("Bearer {}", self.access.token)).send(patch.to_string());
        sent.map(drop).map_err(|source| Error::Patch { path: path.to_owned(), source: Box::new(source) })
    }

    /// Starts a program that [`down`] ends with the sandbox. It gets no input, and no Ctrl-C from the terminal.
    /// A sandbox has one at a time, so an earlier one is ended.
    pub fn start_companion(&self, mut command: Command) -> Result<Child, Error> {
        Process::stop_all(Process::find(&self.dir, process::COMPANION).as_slice())?;
        Process::spawn_findable(&self.dir, process::COMPANION, &mut command)
    }
}

/// Starts a sandbox in `dir`, unless one runs there, and waits until pods can run. One that died is replaced by an
/// empty one. `windlass` is the binary whose `sandbox node` calls [`node::run`].
pub fn up(dir: &Path, windlass: &Path, sources: &Sources, report: &dyn Fn(Progress)) -> Result<Sandbox, Error> {
    let directory = Directory::create(dir)?;
    let dir = directory.path().to_owned();
    if is_running(&dir) {
        let access = Access::load(&dir)?;
        Probe::new(&dir, &access)?.api_server()?;
        return Ok(Sandbox { dir, access });
    }
    let programs = Programs::obtain(sources, report)?;
    report(Progress::Starting);
    // Should this process be killed from here on, the guard clears away what has been started.
    let guard = Guard::new(windlass, &dir)?;
    let started = start_on_free_port(&directory, &programs, windlass);
    let stopped = if started.is_err() { Process::stop_all(&Process::all_in(&dir)) } else { Ok(()) };
    drop(directory);
    guard.dismiss();
    started.and_then(|access| stopped.map(|()| Sandbox { dir, access }))
}

/// Stops the sandbox in `dir` and deletes the directory. Returns whether there was one.
pub fn down(dir: &Path) -> Result<bool, Error> {
    let Some(directory) = Directory::open(dir)?.filter(Directory::is_sandbox) else { return Ok(false) };
    Process::stop_all(Process::find(directory.path(), process::COMPANION).as_slice())?;
    Process::stop_all(&Process::all_in(directory.path()))?;
    directory.remove()?;
    Ok(true)
}

fn is_running(dir: &Path) -> bool {
    let running = Process::all_in(dir).into_iter().filter(Process::is_running).count();
    running == process::ALL.len() && dir.join(STARTED).exists()
}

/// The API server cannot be handed an open socket, so another program may take its port before it listens.
fn start_on_free_port(directory: &Directory, programs: &Programs, windlass: &Path) -> Result<Access, Error> {
    let mut attempts_left = 3;
    loop {
        match start(directory, programs, windlass) {
            Err(Error::Exited { last_lines, .. }) if attempts_left > 0 && last_lines.contains("already in use") => {
                attempts_left -= 1;
            }
            outcome => return outcome,
        }
    }
}

fn start(directory: &Directory, programs: &Programs, windlass: &Path) -> Result<Access, Error> {
    let dir = directory.path();
    Process::stop_all(&Process::all_in(dir))?;
    directory.reset()?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    let port = address.cannot("listen on", "127.0.0.1")?.port();
    let access = Access::create(dir, port)?;
    control_plane::write_configuration(dir, &access)?;
    let probe = Probe::new(dir, &access)?;

    Process::spawn(dir, process::ETCD, control_plane::etcd(programs))?;
    Process::spawn(dir, process::API_SERVER, control_plane::api_server(programs, port))?;
    probe.api_server()?;

    Process::spawn(dir, process::CONTROLLER_MANAGER, control_plane::controller_manager(programs))?;
    Process::spawn(dir, process::SCHEDULER, control_plane::scheduler(programs))?;
    let mut node = Command::new(windlass);
    node.args(["sandbox", "node", "--dir"]).arg(dir);
    Process::spawn(dir, process::NODE, node)?;
    probe.wait("the simulated node", &format!("/api/v1/nodes/{}", node::NAME), node::is_schedulable)?;
    // Pods are refused until their namespace has this account.
    probe.wait("the controller manager", "/api/v1/namespaces/default/serviceaccounts/default", |_| true)?;
    directory::write(&dir.join(STARTED), "")?;
    Ok(access)
}

/// A client that trusts this API server alone, and heeds no proxy variable.
fn agent(access: &Access, timeout: Duration) -> Result<ureq::Agent, Error> {
    let authority = Certificate::from_pem(access.ca_pem.as_bytes()).map_err(Error::tls)?;
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto())
        .root_certs(RootCerts::new_with_certs(&[authority]));
    let config = ureq::Agent::config_builder().proxy(None).tls_config(tls.build());
    Ok(config.timeout_global(Some(timeout)).build().into())
}

/// Asks the API server how far the start has come.
struct Probe<'a> {
    dir: &'a Path,
    access: &'a Access,
    agent: ureq::Agent,
}

impl<'a> Probe<'a> {
    fn new(dir: &'a Path, access: &'a Access) -> Result<Self, Error> {
        Ok(Self { dir, access, agent: agent(access, Duration::from_secs(2))? })
    }

    fn api_server(&self) -> Result<(), Error> {
        self.wait("the API server", "/readyz", |_| true)
    }

    fn wait(&self, what: &'static str, path: &str, accept: fn(&serde_json::Value) -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + PATIENCE;
        let processes = Process::all_in(self.dir);
        loop {
            if let Some(Process { name, .. }) = processes.iter().find(|process| !process.is_running()) {
                let log = process::log_path(self.dir, name);
                return Err(Error::Exited { name, last_lines: directory::last_lines(&log), log });
            }
            if self.get(path).is_ok_and(|body| accept(&serde_json::from_str(&body).unwrap_or_default())) {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::TimedOut { what, logs: self.dir.join("log") });
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    fn get(&self, path: &str) -> Result<String, ureq::Error> {
        let request = self.agent.get(format!("{}{path}", self.access.server));
        request.header("Authorization", format!("Bearer {}", self.access.token)).call()?.body_mut().read_to_string()
    }
}
