//! Seeded trees of overlays, each built by both programs. `WINDLASS_SEEDS=100..2000` runs more of them.

use super::generate::tree_of_overlays;
use super::{compare, tree};

#[test]
fn generated_trees_agree() {
    let seeds = std::env::var("WINDLASS_SEEDS").unwrap_or_else(|_| "0..40".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let (mut built, mut failures) = (0, String::new());
    for seed in seeds.clone() {
        let directory = tree(&tree_of_overlays(seed));
        match compare(&directory.path().join("top"), &[]) {
            Ok(was_built) => built += usize::from(was_built),
            Err(difference) => failures += &format!("seed {seed}, kept in {:?}: {difference}\n", directory.keep()),
        }
    }
    println!("{built} of the trees {seeds:?} build");
    assert!(failures.is_empty(), "{failures}");
    assert!(built * 2 > seeds.count(), "most trees must be valid, or their agreement says little");
}
