//! Recorded results of `kustomize build`: the inputs of kustomize's own tests, and real projects.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use windlass_render::{Options, Source, kustomize};

fn corpus(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("WINDLASS_CORPUS").expect("WINDLASS_CORPUS is not set")).join(name)
}

fn render(directory: PathBuf) -> Option<String> {
    let rendered = windlass_render::render(&[Source::Kustomization(directory)], &Options::default());
    rendered.ok().map(|rendered| kustomize::to_yaml(&rendered.objects))
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn small_cases_give_the_recorded_bytes_or_fail_as_recorded() {
    let entries = fs::read_dir(corpus("kustomize")).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<PathBuf> = entries.filter(|case| case.is_dir()).collect();
    assert!(!cases.is_empty());
    cases.retain(|case| {
        let target = case.join("input").join(fs::read_to_string(case.join("target")).unwrap().trim());
        render(target) != fs::read_to_string(case.join("expected.yaml")).ok()
    });
    assert_eq!(cases, [] as [PathBuf; 0]);
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn real_projects_give_the_recorded_digests() {
    let table = fs::read_to_string(corpus("apps/targets.tsv")).unwrap();
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    let mut rows: Vec<Vec<&str>> = rows.map(|line| line.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    rows.retain(|row| {
        let digest = render(corpus("apps").join(row[0])).map(|text| hex::encode(Sha256::digest(text)));
        digest.as_deref() != Some(row[2])
    });
    assert_eq!(rows, [] as [Vec<&str>; 0]);
}
