use std::path::PathBuf;

use windlass_manifest::{Node, Object};

use super::{find, told, try_expand};
use crate::options::Options;

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn gives_the_recorded_strategies() {
    let path = PathBuf::from(std::env::var_os("WINDLASS_CORPUS").unwrap()).join("workloads/strategies.jsonl");
    let lines = std::fs::read_to_string(path).unwrap();
    assert!(lines.lines().count() >= 53);
    for line in lines.lines() {
        let case: Node = serde_json::from_str(line).unwrap();
        let name = case.str_at(&["name"]).unwrap();
        let result = try_expand(Object(case.get("workload").unwrap().clone()), &Options::default());
        match case.str_at(&["error_names"]) {
            Some(word) => assert!(told(&result.expect_err(name)).contains(word), "{name}"),
            None => {
                let address = format!("{}/ spec strategy", case.str_at(&["kind"]).unwrap());
                assert_eq!(Some(&find(&result.expect(name).objects, &address)), case.get("strategy"), "{name}");
            }
        }
    }
}
