//! What can go wrong with a sandbox, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::programs::KUBERNETES_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is not a sandbox, and it is not empty", .0.display())]
    NotASandbox(PathBuf),
    #[error("{} belongs to another user", .0.display())]
    NotOurs(PathBuf),
    #[error("there is no home directory to keep the sandbox's files in")]
    NoCache,
    #[error("the sandbox needs {}, and could not install them:\n  {}", missing.join(", "), attempts.join("\n  "))]
    NotInstalled { missing: Vec<&'static str>, attempts: Vec<String> },
    #[error("{name} exited while the sandbox was starting:\n{last_lines}")]
    Exited { name: &'static str, last_lines: String, log: PathBuf },
    #[error("timed out waiting for {what}")]
    TimedOut { what: &'static str, logs: PathBuf },
    #[error("{name} (process {pid}) does not stop")]
    Unstoppable { name: &'static str, pid: i32 },
    #[error("cannot change {path}")]
    Patch { path: String, source: Box<ureq::Error> },
    #[error("cannot make the sandbox's certificates")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS")]
    Tls(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// What the user can do next.
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NotASandbox(_) | Self::NotOurs(_) => {
                "nothing was changed; give --dir a sandbox of yours, or a new or empty directory".into()
            }
            Self::NoCache => "set HOME".into(),
            Self::NotInstalled { .. } => format!(
                "install micromamba, mamba, conda or pixi and try again, or put etcd, kube-apiserver, \
                 kube-controller-manager and kube-scheduler (Kubernetes {KUBERNETES_VERSION}) on PATH"
            ),
            Self::Exited { log, .. } => format!("nothing is left running; the whole log is {}", log.display()),
            Self::TimedOut { logs, .. } => format!("the logs are in {}", logs.display()),
            Self::Io { .. } | Self::Unstoppable { .. } | Self::Patch { .. } | Self::Certificate(_) | Self::Tls(_) => {
                return None;
            }
        })
    }

    pub(crate) fn tls(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Tls(Box::new(error))
    }
}

/// Names the file and the action in an I/O error.
pub(crate) trait IoContext<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error::Io { action, path: path.as_ref().to_owned(), source })
    }
}
