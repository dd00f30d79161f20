//! The releases of a helmfile as apps. The real program reads the file, and the charts are rendered like any other.

mod release;
mod state;

use std::path::{Path, PathBuf};

use release::Release;
use state::State;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_render::helmfile::build;

use crate::reader::Reader;
use crate::{App, Reading, Tool};

/// What helmfile looks for in a directory.
const USUAL_NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

pub fn read(reader: &Reader, path: &str) -> Reading {
    let apps = apps(reader, path).unwrap_or_else(|problem| {
        vec![App { problems: vec![problem], ..reader.app_of_entry(Tool::Helmfile, path, "") }]
    });
    Reading { apps, ..Reading::default() }
}

fn apps(reader: &Reader, path: &str) -> Result<Vec<App>, Diagnostic> {
    if reader.request.confine_to.is_some() {
        let problem =
            Diagnostic::error("an agent does not run helmfile, whose templates can read any file and run any program");
        return Err(problem.hint("deploy these releases with `windlass apply`, from a project of their own"));
    }
    let file = file_at(&reader.request.base.join(path));
    file.metadata().map_err(|why| Diagnostic::error(format!("cannot read {}: {why}", file.display())))?;
    let environment = reader.include.environment.as_deref().unwrap_or("default");
    let states = |embeds_values| state::parse(&build(&file, environment, embeds_values, &reader.request.stop)?);
    let embedded = states(true)?;
    let has_secrets = embedded.iter().flat_map(|state| &state.releases).any(|release| !release.secrets.is_empty());
    // Encrypted files must be read as they stand, so only their names are of use.
    let named: Vec<State> = if has_secrets { states(false)? } else { Vec::new() };

    let mut releases = Vec::new();
    for (index, state) in embedded.iter().enumerate() {
        for (at, written) in state.releases.iter().enumerate() {
            let secrets = named.get(index).and_then(|state| state.releases.get(at)).map_or(&[][..], |it| &it.secrets);
            releases.push(Release { reader, environment, state, written, secrets });
        }
    }
    if releases.is_empty() {
        return Err(Diagnostic::error(format!("the helmfile has no release in the environment {environment}")));
    }
    let mut apps: Vec<App> = releases.iter().map(Release::app).collect();
    for (release, app) in releases.iter().zip(&mut apps) {
        for need in &release.written.needs {
            let found = releases.iter().enumerate().filter(|(_, other)| other.is_named_by(need));
            let before = app.after.len();
            app.after.extend(found.map(|(index, _)| index));
            if app.after.len() == before {
                app.problems.push(Diagnostic::error(format!("it needs {need}, which is no release of the helmfile")));
            }
        }
    }
    let is_skipped = |app: &App| {
        let id = ObjectId::new("", &app.from.kind, &app.from.namespace, &app.from.name);
        reader.include.skip.iter().any(|selector| selector.matches(&id))
    };
    Ok(crate::order::settle(apps, |index, app| releases[index].is_installed() && !is_skipped(app)))
}

fn file_at(path: &Path) -> PathBuf {
    USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists()).unwrap_or_else(|| path.to_owned())
}
