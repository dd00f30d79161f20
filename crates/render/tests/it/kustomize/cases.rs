//! Small kustomizations that go through the fields one by one, each built by both programs.
//!
//! In the files under `cases/`, `=== TITLE` starts a case. A title may end in flags, and has `(refused)` in it
//! if the build must fail.

use super::{compare, tree};

/// `shared` are files that every case gets.
fn check(cases: &str, shared: &str) {
    let mut failures = String::new();
    for case in format!("\n{cases}").replace("\n=== ", "\n\0").split('\0').skip(1) {
        let (title, files) = case.split_once('\n').unwrap();
        let flags: Vec<&str> = title.split(' ').filter(|word| word.starts_with("--")).collect();
        match compare(&tree(&format!("{files}{shared}")).path().join("top"), &flags) {
            Ok(was_built) if was_built != title.contains("(refused)") => {}
            Ok(_) => failures += &format!("{title}: the programs agree, but not with the title\n"),
            Err(difference) => failures += &format!("{title}: {difference}\n"),
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn patches_agree() {
    check(include_str!("cases/patches.txt"), "");
}

#[test]
fn replacements_agree() {
    check(include_str!("cases/replacements.txt"), "");
}

#[test]
fn generators_agree() {
    check(include_str!("cases/generators.txt"), "");
}

#[test]
fn transformers_agree() {
    check(include_str!("cases/transformers.txt"), "");
}

#[test]
fn loading_agrees() {
    check(include_str!("cases/loading.txt"), "");
}

#[test]
fn charts_agree() {
    check(include_str!("cases/charts.txt"), include_str!("cases/chart-files.txt"));
}
