//! The kustomize renderer, against the real kustomize.

mod cases;
mod corpus;
mod diagnostics;
mod generate;
mod overlays;

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use windlass_render::kustomize::{self, Options};

/// Writes the files that `text` describes under `top/`: a kustomization, then each other file after `>>> PATH`.
fn tree(text: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for part in format!("kustomization.yaml\n{text}").replace("\n>>> ", "\n\0").split('\0') {
        let (path, content) = part.split_once('\n').unwrap();
        let path = directory.path().join("top").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

/// Builds with both programs. They agree if both fail, which gives `false`, or print the same bytes.
fn compare(target: &Path, flags: &[&str]) -> Result<bool, String> {
    let options = Options {
        unrestricted: flags.contains(&"--load-restrictor=LoadRestrictionsNone"),
        keep_order: flags.contains(&"--reorder=none"),
        enable_helm: flags.contains(&"--enable-helm"),
        ..Options::default()
    };
    let ours = kustomize::build(target, &options).map(|rendered| kustomize::to_yaml(&rendered.objects));
    let real = Command::new("kustomize").arg("build").arg(target).args(flags).env("GOGC", "off").output();
    let real = real.expect("kustomize is not on PATH");
    let expected = String::from_utf8(real.stdout).unwrap();
    match (ours, real.status.success()) {
        (Ok(ours), true) if ours == expected => Ok(true),
        (Ok(ours), true) => Err(similar::TextDiff::from_lines(&expected, &ours).unified_diff().to_string()),
        (Ok(_), false) => Err(format!("only kustomize fails: {}", String::from_utf8_lossy(&real.stderr))),
        (Err(problem), true) => Err(format!("only we fail: {problem}")),
        (Err(_), false) => Ok(false),
    }
}
