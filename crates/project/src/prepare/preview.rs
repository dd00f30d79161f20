//! Renders a project for `windlass render`, which needs no cluster and prints what it gets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::is_secret;
use windlass_render::{Destination, Reads, Rendered};

use super::Preparer;
use super::settings::{self, Settings};
use crate::Unit;

/// Stands for a Secret's value. It is a valid name, label and host, so that what it lands in still renders.
const PLACEHOLDER: &str = "hidden";

/// Renders each unit. Unless `reveal`, nothing is decrypted, and no Secret's value is used.
pub async fn preview(preparer: Preparer<'_>, reveal: bool) -> Vec<Result<Rendered, Vec<Diagnostic>>> {
    let units = &preparer.project.units;
    let namespace_of = |unit: &Unit| unit.namespace.clone().or(preparer.clusters.namespace.clone());
    let mut results: Vec<Result<Rendered, _>> = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let namespace = namespace_of(unit).unwrap_or_else(|| "default".into());
        if !unit.problems.is_empty() || unit.deploys_nothing() {
            results.push(without_render(unit));
            continue;
        }
        let mut unit = unit.clone();
        let mut wanted = settings::wanted(&unit, &namespace);
        let mut settings = settings::rendered(&unit, &wanted);
        wanted.retain(|id| !settings.contains_key(id));
        let mut warnings = Vec::new();
        let mut problems = Vec::new();
        for id in wanted {
            let mut earlier = preparer.project.ancestors(index).into_iter().rev();
            let rendered = earlier.find_map(|at| {
                let home = namespace_of(&units[at]).unwrap_or_else(|| "default".into());
                settings::among(&results[at].as_ref().ok()?.objects, &home, &id)
            });
            let found = match rendered {
                Some(object) => Ok(Some(object)),
                None => read(preparer, &unit, &id).await,
            };
            match found {
                Ok(Some(object)) => {
                    settings.insert(id, object);
                }
                Ok(None) => {}
                // Reading the includes has seen to it that no object of a Kustomization needs what is left out.
                Err(why) if unit.included.is_some() && unit.vars_from.is_empty() => {
                    problems.push(
                        Diagnostic::error(format!("its values in {id:#} are not known")).at(unit.position).note(why),
                    );
                }
                Err(why) => {
                    let text = format!("{id:#} is left out, so what {unit} takes from it is empty");
                    warnings.push(Diagnostic::warning(text).at(unit.position).note(why));
                    do_without(&mut unit, &id);
                }
            }
        }
        if !problems.is_empty() {
            results.push(Err(problems));
            continue;
        }
        if !reveal && settings.keys().any(is_secret) {
            let text = format!("what {unit} takes from Secrets is left out or shown as `{PLACEHOLDER}`");
            warnings.push(Diagnostic::warning(text).at(unit.position).hint("--decrypt prints it"));
            conceal(&mut unit, &mut settings);
        }
        let destination = Destination { app: Some(unit.app.clone()), namespace: Some(namespace), ..Default::default() };
        let rendered = preparer.render(&unit, destination, settings, reveal, Reads::default()).await;
        results.push(rendered.map(|it| Rendered { warnings: [warnings, it.warnings].concat(), ..it }));
    }
    results
}

fn without_render(unit: &Unit) -> Result<Rendered, Vec<Diagnostic>> {
    if !unit.problems.is_empty() {
        return Err(unit.problems.clone());
    }
    let reason = unit.hold().filter(|_| unit.is_suspended()).map(|hold| hold.reason());
    let warning = reason.map(|reason| Diagnostic::warning(format!("it is left out, since {reason}")).at(unit.position));
    Ok(Rendered { warnings: Vec::from_iter(warning), ..Rendered::default() })
}

async fn read(preparer: Preparer<'_>, unit: &Unit, id: &ObjectId) -> Result<Option<Object>, String> {
    let cluster = preparer.clusters.get(unit.context.as_deref()).await.map_err(|why| why.message)?;
    cluster.read(id).await.map_err(|why| format!("it {why}"))
}

/// Lets the unit render although `id` cannot be read.
fn do_without(unit: &mut Unit, id: &ObjectId) {
    unit.is_lenient = true;
    for vars in &mut unit.vars_from {
        vars.value.optional |= *vars.name == id.name;
    }
    for values in unit.sources.iter_mut().flat_map(|source| &mut source.value.values_from) {
        values.value.optional |= *values.name == id.name;
    }
}

/// Keeps the values of Secrets out of the render.
fn conceal(unit: &mut Unit, settings: &mut Settings) {
    for source in &mut unit.sources {
        source.value.values_from.retain(|it| it.kind.name() != "Secret" || it.target_path.is_some());
    }
    let secrets = settings.iter_mut().filter(|(id, _)| is_secret(id));
    for data in secrets.filter_map(|(_, secret)| secret.get_mut("data").and_then(Node::as_map_mut)) {
        for (_, value) in data.iter_mut() {
            *value = STANDARD.encode(PLACEHOLDER).into();
        }
    }
}
