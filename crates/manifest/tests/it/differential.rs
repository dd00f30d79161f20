//! The reader and the writer against the real kubectl and kustomize, many documents to a call.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Node, Number, Object, Value};

use crate::{cases, generate, parse};

fn document(seed: u64, body: &str) -> String {
    format!("apiVersion: v1\nkind: Case\nmetadata:\n  name: c{seed}\n{body}")
}

fn seeded(usual: u64, body: impl Fn(&mut Rng) -> String) -> Vec<String> {
    cases(usual).map(|seed| document(seed, &body(&mut Rng::with_seed(seed)))).collect()
}

/// What kubectl reads in each document, if it takes it.
fn kubectl(documents: &[String]) -> Vec<Option<Node>> {
    let directory = tempfile::tempdir().unwrap();
    for (index, text) in documents.iter().enumerate() {
        fs::write(directory.path().join(format!("{index}.yaml")), text).unwrap();
    }
    let output = Command::new("kubectl")
        .args(["label", "--local", "absent-", "--output=json", "--filename"])
        .arg(directory.path())
        .env("KUBECONFIG", directory.path().join("none"))
        .output()
        .expect("kubectl is on PATH");
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Object>().map(Result::unwrap);
    let mut by_name: HashMap<String, Node> = objects.map(|object| (object.name().to_owned(), object.0)).collect();
    by_name.values_mut().for_each(|object| _ = object.remove_at(&["metadata", "labels"]));
    assert!(!by_name.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    (0..documents.len()).map(|index| by_name.remove(&format!("c{index}"))).collect()
}

/// What kustomize prints for each document, if it takes it. One refusal fails a build, so those are halved.
fn kustomize(documents: &[String]) -> Vec<Option<String>> {
    // Its time grows with the square of the count.
    if documents.len() <= 60 {
        let directory = tempfile::tempdir().unwrap();
        let kustomization = "resources: [all.yaml]\nsortOptions: {order: fifo}\n";
        fs::write(directory.path().join("kustomization.yaml"), kustomization).unwrap();
        fs::write(directory.path().join("all.yaml"), documents.join("---\n")).unwrap();
        let output = Command::new("kustomize").arg("build").arg(directory.path()).output().expect("kustomize on PATH");
        if output.status.success() {
            let printed =
                String::from_utf8(output.stdout).unwrap().replace("---\napiVersion: v1\n", "\0apiVersion: v1\n");
            return printed.split('\0').map(|text| Some(text.to_owned())).collect();
        } else if documents.len() == 1 {
            return vec![None];
        }
    }
    let (first, second) = documents.split_at(documents.len() / 2);
    [kustomize(first), kustomize(second)].concat()
}

#[derive(Default)]
struct Tally {
    same: usize,
    both_refuse: usize,
    only_we_accept: Vec<String>,
    wrong: Vec<String>,
}

impl Tally {
    fn of<T: PartialEq + std::fmt::Debug>(
        documents: &[String],
        oracle: Vec<Option<T>>,
        read: impl Fn(&str) -> Option<T>,
    ) -> Self {
        assert_eq!(documents.len(), oracle.len());
        let mut tally = Self::default();
        for (text, theirs) in documents.iter().zip(oracle) {
            match (read(text), theirs) {
                (None, None) => tally.both_refuse += 1,
                (ours, theirs) if ours == theirs => tally.same += 1,
                (Some(_), None) => tally.only_we_accept.push(text.clone()),
                (ours, theirs) => tally.wrong.push(format!("{text:?}\n  ours   {ours:?}\n  theirs {theirs:?}")),
            }
        }
        tally
    }

    /// `lenience` is the share of documents, in percent, that only we may accept.
    fn check(mut self, lenience: usize) {
        let (lenient, wrong) = (self.only_we_accept.len(), self.wrong.len());
        println!("same {}, both refuse {}, only we accept {lenient}, wrong {wrong}", self.same, self.both_refuse);
        self.wrong.sort_by_key(String::len);
        self.only_we_accept.sort_by_key(String::len);
        assert!(wrong == 0, "{}", self.wrong[..wrong.min(12)].join("\n"));
        let total = self.same + self.both_refuse + lenient;
        assert!(lenient * 100 <= total * lenience, "{:#?}", &self.only_we_accept[..lenient.min(40)]);
        assert!(self.same * 5 > total, "too few documents are valid to show anything");
    }
}

fn as_kubectl(text: &str) -> Option<Node> {
    let mut node = parse(text, Dialect::Kubectl).ok()?.into_iter().next()?;
    round(&mut node);
    Some(node)
}

/// kubectl rounds integers past 2^63 to floats, as the API server would after it.
fn round(node: &mut Node) {
    match &mut node.value {
        Value::Number(number @ Number::Unsigned(_)) => *number = Number::Float(number.as_f64()),
        Value::List(items) => items.make_mut().iter_mut().for_each(round),
        Value::Map(map) => map.iter_mut().for_each(|(_, value)| round(value)),
        _ => {}
    }
}

fn as_kustomize(text: &str) -> Option<String> {
    Some(yaml::write_all(&parse(text, Dialect::Kustomize).ok()?))
}

#[test]
fn reads_every_style_as_kubectl_does() {
    let documents = seeded(1000, generate::text);
    Tally::of(&documents, kubectl(&documents), as_kubectl).check(0);
}

/// We take a little more than kubectl: chiefly tabs on blank lines and at the start of a block's text.
#[test]
fn reads_damaged_text_as_kubectl_does() {
    let documents = seeded(2000, |rng| {
        let text = generate::text(rng);
        // kubectl reports one document of a file at a time, and drops whatever follows `...`.
        let damaged = format!("\n{}", generate::mutate(rng, &text).trim_end_matches('\u{85}'));
        let lines = damaged.split_inclusive(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
        lines.filter(|line| !line.starts_with("---") && !line.starts_with("...")).collect()
    });
    Tally::of(&documents, kubectl(&documents), as_kubectl).check(1);
}

#[test]
fn reads_json_as_kubectl_does() {
    let as_json = |seed| {
        let mut object = as_kubectl(&document(seed, "")).unwrap();
        object.set_at(&["v"], generate::tree(&mut Rng::with_seed(seed), 3));
        let json = serde_json::to_string_pretty(&object).unwrap();
        json.replace("\n  ", "\n\t").replace('😀', r"\ud83d\ude00").replace('/', r"\/").replace('$', "\u{85}\u{7f}")
    };
    let documents: Vec<String> = cases(300).map(as_json).collect();
    Tally::of(&documents, kubectl(&documents), as_kubectl).check(0);
}

#[test]
fn reads_every_style_as_kustomize_does() {
    let documents = seeded(240, |rng| {
        // kustomize can move a comment that follows an anchor into a folded scalar further down.
        generate::text(rng).replace(" # note: x", "")
    });
    Tally::of(&documents, kustomize(&documents), as_kustomize).check(0);
}

#[test]
fn writes_the_bytes_that_kustomize_does() {
    let documents = seeded(480, |rng| {
        let json = Node::from(vec![generate::tree(rng, 3), generate::tree(rng, 4)]).to_json();
        let escape = |c: char| if c.is_ascii() { c.to_string() } else { format!("\\U{:08X}", c as u32) };
        format!("v: {}\n", json.chars().map(escape).collect::<String>())
    });
    Tally::of(&documents, kustomize(&documents), as_kustomize).check(0);
}
