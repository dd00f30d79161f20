use std::fs;

use crate::{ALL, Machine};

#[test]
fn path_comes_first_and_kubebuilder_assets_fill_in() {
    let machine = Machine::new().with("bin", &ALL[1..]).with("assets", &ALL[..2]);
    let programs = machine.obtain().unwrap();
    assert_eq!(programs.etcd, machine.path("assets/etcd"));
    assert_eq!(programs.api_server, machine.path("bin/kube-apiserver"));
    assert!(!machine.path("a cache").exists());
}

#[test]
fn an_incomplete_set_is_not_mixed_with_installed_programs() {
    let machine = Machine::new().with("assets", &ALL[..2]).with("bin", &["micromamba"]);
    assert_eq!(machine.obtain().unwrap().api_server, machine.installed("bin/kube-apiserver"));
}

#[test]
fn the_error_names_what_is_missing_and_what_was_tried() {
    let machine = Machine::new().with("assets", &ALL[..2]);
    fs::write(machine.path("assets/kube-scheduler"), "not executable").unwrap();
    let error = machine.obtain().unwrap_err();
    for part in ["needs kube-controller-manager, kube-scheduler,", "none of micromamba", "release archives"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert!(error.hint().unwrap().starts_with("install micromamba"));
}
