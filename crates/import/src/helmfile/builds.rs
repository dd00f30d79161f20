//! Puts together what several runs of `helmfile build` say, since no one of them gives a release as helm would get it.

use windlass_manifest::{Diagnostic, Node, Value, yaml};
use windlass_render::helmfile::Files;

use super::state::{Release, State};

/// Gives each release the values of its files, and the names of those that are encrypted.
pub fn read(build: impl Fn(Files) -> Result<Vec<State>, Diagnostic>) -> Result<Vec<State>, Diagnostic> {
    let mut states = build(Files::Values)?;
    let releases = || states.iter().flat_map(|state| &state.releases);
    let is_in_doubt = releases().flat_map(|release| &release.values).any(|layer| has_doubtful_text(&layer.node));
    if !is_in_doubt && releases().all(|release| release.secrets.is_empty()) {
        return Ok(states);
    }
    let named = build(Files::Names)?;
    let for_helm = if is_in_doubt { build(Files::ValuesAsForHelm)? } else { Vec::new() };
    for state in &mut states {
        for release in state.releases.iter_mut().map(|written| &mut written.value) {
            let with_names = twin(&named, &state.filepath, release)?;
            // Encrypted files must be read as they stand.
            release.secrets = with_names.secrets.clone();
            let others =
                if is_in_doubt { twin(&for_helm, &state.filepath, release)?.values.clone() } else { Vec::new() };
            for (layer, other) in release.values.iter_mut().zip(others) {
                let is_inline = with_names.values.iter().any(|it| it.node == layer.node);
                if !is_inline {
                    settle_doubts(&mut layer.node, &other.node);
                }
            }
        }
    }
    Ok(states)
}

/// The same release in another run.
fn twin<'a>(states: &'a [State], file: &std::path::Path, release: &Release) -> Result<&'a Release, Diagnostic> {
    let all = states.iter().filter(|state| state.filepath == file).flat_map(|state| &state.releases);
    let is_it = |it: &&Release| {
        (&it.name, &it.namespace, &it.kube_context) == (&release.name, &release.namespace, &release.kube_context)
    };
    // Of namesakes, all but one are usually switched off.
    let same = all.map(|written| &written.value).filter(is_it);
    let found = same.max_by_key(|it| (it.installed, &it.condition) == (release.installed, &release.condition));
    found.ok_or_else(|| Diagnostic::error(format!("helmfile gives the release {} in one run only", release.name)))
}

/// Whether helm could have read this text as something else, or helmfile could have made it of a date.
fn is_doubtful(text: &str) -> bool {
    let is_switch = text.chars().all(char::is_alphabetic) && !text.is_empty() && !yaml::reads_as_string(text);
    is_switch || (text.get(4..5), text.get(7..8), text.get(10..11)) == (Some("-"), Some("-"), Some("T"))
}

fn has_doubtful_text(node: &Node) -> bool {
    match &node.value {
        Value::String(text) => is_doubtful(text),
        Value::List(items) => items.iter().any(has_doubtful_text),
        Value::Map(map) => map.iter().any(|(_, value)| has_doubtful_text(value)),
        _ => false,
    }
}

/// helm gets a file as it is written, and reads a bare `no` as false and a date as its text.
fn settle_doubts(node: &mut Node, for_helm: &Node) {
    match (&mut node.value, &for_helm.value) {
        (Value::String(text), Value::Bool(_)) if is_doubtful(text) => *node = for_helm.clone(),
        (Value::String(text), Value::String(date))
            if is_doubtful(text) && text.get(..10).is_some_and(|day| date.starts_with(day)) =>
        {
            *node = for_helm.clone()
        }
        (Value::List(items), Value::List(others)) => {
            items.make_mut().iter_mut().zip(others).for_each(|(item, other)| settle_doubts(item, other))
        }
        (Value::Map(map), Value::Map(others)) => {
            for (key, value) in map.iter_mut() {
                others.get(key).into_iter().for_each(|other| settle_doubts(value, other));
            }
        }
        _ => {}
    }
}
