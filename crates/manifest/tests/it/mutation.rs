//! No text panics the reader, and whatever it reads survives being written and read again.

use fastrand::Rng;
use windlass_manifest::Node;
use windlass_manifest::yaml::{self, Dialect};

use crate::{cases, generate, parse};

fn assert_round_trip(nodes: &[Node], seed: u64) {
    let written = yaml::write_all(nodes);
    assert_eq!(parse(&written, Dialect::Kubectl).as_deref(), Ok(nodes), "seed {seed}:\n{written}");
    let wide: Vec<String> = nodes.iter().map(yaml::write_wide).collect();
    assert_eq!(parse(&wide.join("---\n"), Dialect::Kubectl).as_deref(), Ok(nodes), "seed {seed}:\n{wide:?}");
}

#[test]
fn damaged_text_is_read_or_refused_with_a_line() {
    for seed in cases(5000) {
        let rng = &mut Rng::with_seed(seed);
        let mut text = generate::text(rng);
        for _ in 0..4 {
            text = generate::mutate(rng, &text);
            let cut = &text[..text.floor_char_boundary(rng.usize(..=text.len() * 2))];
            match parse(cut, if rng.bool() { Dialect::Kubectl } else { Dialect::Kustomize }) {
                Ok(nodes) => assert_round_trip(&nodes, seed),
                Err(problem) => assert!(problem.position.unwrap().line > 0 && problem.hint.is_some(), "seed {seed}"),
            }
        }
    }
}

#[test]
fn trees_survive_writing() {
    for seed in cases(3000) {
        assert_round_trip(&[vec![generate::tree(&mut Rng::with_seed(seed), 4)].into()], seed);
    }
}
