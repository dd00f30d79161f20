use std::{fs, thread};

use crate::Machine;

fn calls(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.path("bin/calls")).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn any_of_the_four_tools_installs_from_conda_forge() {
    for (tool, bin) in [("micromamba", "bin"), ("mamba", "bin"), ("conda", "bin"), ("pixi", ".pixi/envs/default/bin")] {
        let machine = Machine::new().with("bin", &[tool]);
        assert_eq!(machine.obtain().unwrap().scheduler, machine.installed(bin).join("kube-scheduler"));
        let calls = calls(&machine).join("\n");
        assert!(calls.contains("--channel conda-forge") && calls.ends_with("kubernetes-server=1.34.3 etcd"), "{calls}");
    }
}

#[test]
fn concurrent_starts_install_once() {
    let machine = Machine::new().with("bin", &["micromamba"]);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(machine.obtain().unwrap().scheduler.exists()));
        }
    });
    assert_eq!(calls(&machine).len(), 1);
}

#[test]
fn an_interrupted_installation_is_done_again() {
    let machine = Machine::new().with("bin", &["micromamba"]);
    machine.obtain().unwrap();
    fs::remove_file(machine.installed(".complete")).unwrap();
    machine.obtain().unwrap();
    assert_eq!(calls(&machine).len(), 2);
}

#[test]
fn a_tool_that_fails_is_quoted_and_the_next_one_is_tried() {
    let machine = Machine::new().with("bin", &["mamba", "mamba.broken"]);
    let error = machine.obtain().unwrap_err().to_string();
    assert!(error.contains("with mamba") && error.contains("no route to the channel"), "{error}");
    assert!(!machine.installed("").exists());

    let machine = machine.with("bin", &["conda"]);
    machine.obtain().unwrap();
    assert!(calls(&machine).last().unwrap().starts_with("conda create"));
}
