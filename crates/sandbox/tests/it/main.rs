//! Finding and installing the programs. The running sandbox is tested through the binary, in crates/windlass.
#![cfg(test)]

mod conda;
mod release;
mod search;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use windlass_sandbox::{Error, Programs, Sources};

const ALL: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// A machine with nothing on its PATH, an empty cache, and nowhere to download from.
struct Machine {
    root: TempDir,
    sources: Sources,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let sources = Sources {
            path: root.path().join("bin").into(),
            kubebuilder_assets: Some(root.path().join("assets")),
            cache: Some(root.path().join("a cache")),
            kubernetes_releases: "nowhere:".into(),
            etcd_releases: "nowhere:".into(),
        };
        Self { root, sources }
    }

    /// Puts programs that play a conda tool into `dir`.
    fn with(self, dir: &str, names: &[&str]) -> Self {
        fs::create_dir_all(self.path(dir)).unwrap();
        for name in names {
            let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/conda-tool.sh");
            symlink(script, self.path(dir).join(name)).unwrap();
        }
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn installed(&self, path: &str) -> PathBuf {
        self.path("a cache/kubernetes-1.34.3").join(path)
    }

    fn obtain(&self) -> Result<Programs, Error> {
        Programs::obtain(&self.sources, &drop)
    }
}
