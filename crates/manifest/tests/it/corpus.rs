use std::fs;
use std::path::PathBuf;

use windlass_manifest::yaml::{self, Dialect};

use crate::parse;

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn what_kustomize_printed_is_written_again_byte_for_byte() {
    let cases = PathBuf::from(std::env::var_os("WINDLASS_CORPUS").unwrap()).join("kustomize");
    let outputs = fs::read_dir(cases).unwrap().map(|case| case.unwrap().path().join("expected.yaml"));
    let outputs: Vec<PathBuf> = outputs.filter(|file| file.is_file()).collect();
    assert!(!outputs.is_empty());
    for file in outputs {
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(yaml::write_all(&parse(&text, Dialect::Kubectl).unwrap()), text, "{}", file.display());
    }
}
