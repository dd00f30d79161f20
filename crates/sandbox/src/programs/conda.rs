//! Installs the programs from conda-forge.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{KUBERNETES_VERSION, find_program};
use crate::directory::last_lines;

/// Where pixi puts the programs, below its workspace.
pub const PIXI_BIN: &str = ".pixi/envs/default/bin";

pub struct Tool {
    pub name: &'static str,
    program: PathBuf,
}

impl Tool {
    /// The tools that are on `path`, fastest first.
    pub fn all_on(path: &OsStr) -> Vec<Self> {
        let dirs: Vec<_> = env::split_paths(path).collect();
        let find = |name| Some(Self { name, program: find_program(name, &dirs)? });
        ["micromamba", "mamba", "conda", "pixi"].into_iter().filter_map(find).collect()
    }

    pub fn install(&self, prefix: &Path, log: &Path) -> Result<(), String> {
        let packages = [format!("kubernetes-server={KUBERNETES_VERSION}"), "etcd".into()];
        let command = || Command::new(&self.program);
        if self.name == "pixi" {
            run(command().args(["init", "--channel", "conda-forge"]).arg(prefix), log)?;
            run(command().args(["add", "--manifest-path"]).arg(prefix.join("pixi.toml")).args(packages), log)
        } else {
            let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
            run(command().args(create).arg(prefix).args(packages), log)
        }
    }
}

fn run(command: &mut Command, log: &Path) -> Result<(), String> {
    let status = File::create(log)
        .and_then(|file| command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).status())
        .map_err(|error: io::Error| error.to_string())?;
    if status.success() { Ok(()) } else { Err(format!("{status}; {} ends with\n{}", log.display(), last_lines(log))) }
}
