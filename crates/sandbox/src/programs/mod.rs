//! Finds or installs etcd and the Kubernetes control plane.
//!
//! An incomplete set is not filled up from the cache: the controllers may not be newer than the API server.

mod conda;
mod release;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use crate::directory;
use crate::error::{Error, IoContext};
use crate::lifecycle::Progress;
use crate::process::{API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER};

pub const KUBERNETES_VERSION: &str = "1.34.3";
const NAMES: [&str; 4] = [ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER];
/// Written last, so that an interrupted installation is done again.
const COMPLETE: &str = ".complete";

/// Where the programs may come from.
#[derive(Debug, Clone)]
pub struct Sources {
    /// Searched for the programs and for a conda tool, like `PATH`.
    pub path: OsString,
    pub kubebuilder_assets: Option<PathBuf>,
    /// Where they are installed.
    pub cache: Option<PathBuf>,
    /// The URLs under which the makers' releases are, each in a folder named after its version.
    pub kubernetes_releases: String,
    pub etcd_releases: String,
}

impl Sources {
    pub fn from_env() -> Self {
        let url = |name, default: &str| variable(name).map_or(default.into(), |url| url.to_string_lossy().into());
        Self {
            path: variable("PATH").unwrap_or_default(),
            kubebuilder_assets: variable("KUBEBUILDER_ASSETS").map(PathBuf::from),
            cache: cache(),
            kubernetes_releases: url("WINDLASS_KUBERNETES_RELEASES", "https://dl.k8s.io/release"),
            etcd_releases: url("WINDLASS_ETCD_RELEASES", "https://github.com/etcd-io/etcd/releases/download"),
        }
    }
}

/// Where the sandbox is unless the user says otherwise.
pub fn default_dir() -> Result<PathBuf, Error> {
    cache().map(|cache| cache.join("sandbox")).ok_or(Error::NoCache)
}

fn cache() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("windlass"))
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The absolute paths of the four programs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
}

impl Programs {
    /// Takes them from the search path, else from the cache, else installs them there.
    pub fn obtain(sources: &Sources, report: &dyn Fn(Progress)) -> Result<Self, Error> {
        let searched: Vec<_> = env::split_paths(&sources.path).chain(sources.kubebuilder_assets.clone()).collect();
        if let Some(programs) = Self::find(&searched) {
            return Ok(programs);
        }
        let cache = sources.cache.as_ref().ok_or(Error::NoCache)?;
        let prefix = cache.join(format!("kubernetes-{KUBERNETES_VERSION}"));
        let lock_path = cache.join("install.lock");
        let lock = directory::create_file(&lock_path)?;
        lock.lock().cannot("lock", &lock_path)?;
        if let Some(programs) = Self::find_installed(&prefix)
            && prefix.join(COMPLETE).exists()
        {
            return Ok(programs);
        }

        let mut attempts = Vec::new();
        let tools = conda::Tool::all_on(&sources.path);
        if tools.is_empty() {
            attempts.push("from conda-forge: none of micromamba, mamba, conda and pixi is on PATH".to_owned());
        }
        for tool in tools {
            report(Progress::Installing { with: tool.name, into: prefix.clone() });
            match Self::install(&prefix, || tool.install(&prefix, &cache.join(format!("{}.log", tool.name))))? {
                Ok(programs) => return Ok(programs),
                Err(why) => attempts.push(format!("with {}: {why}", tool.name)),
            }
        }
        Self::install(&prefix, || release::install(sources, &prefix, report))?.map_err(|why| {
            attempts.push(format!("from the release archives: {why}"));
            let missing = NAMES.into_iter().filter(|name| find_program(name, &searched).is_none()).collect();
            Error::NotInstalled { missing, attempts }
        })
    }

    /// The inner error is this way's failure, after which another may be tried. It leaves nothing behind.
    fn install(prefix: &Path, way: impl FnOnce() -> Result<(), String>) -> Result<Result<Self, String>, Error> {
        remove(prefix)?;
        let installed = way().and_then(|()| Self::find_installed(prefix).ok_or("a program was missing".into()));
        match installed {
            Ok(_) => directory::write(&prefix.join(COMPLETE), "")?,
            Err(_) => remove(prefix)?,
        }
        Ok(installed)
    }

    fn find_installed(prefix: &Path) -> Option<Self> {
        Self::find(&[prefix.join("bin"), prefix.join(conda::PIXI_BIN)])
    }

    fn find(dirs: &[PathBuf]) -> Option<Self> {
        let [etcd, api_server, controller_manager, scheduler] = NAMES.map(|name| find_program(name, dirs));
        Some(Self {
            etcd: etcd?,
            api_server: api_server?,
            controller_manager: controller_manager?,
            scheduler: scheduler?,
        })
    }
}

fn find_program(name: impl AsRef<OsStr>, dirs: &[PathBuf]) -> Option<PathBuf> {
    // An empty entry has no absolute form, so it does not stand for the current directory.
    dirs.iter().find_map(|dir| which::which(path::absolute(dir).ok()?.join(name.as_ref())).ok())
}

fn remove(prefix: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(prefix) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.cannot("remove", prefix),
    }
}
