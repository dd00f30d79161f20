//! The releases of a helmfile as apps. The real program reads the file, and the charts are rendered like any other.

mod builds;
mod release;
mod state;

use std::path::{Path, PathBuf};

use release::Release;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_render::helmfile::build;

use crate::reader::Reader;
use crate::{App, Reading, Tool};

/// What helmfile looks for in a directory.
const USUAL_NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

pub fn read(reader: &Reader, path: &str) -> Reading {
    releases(reader, path).unwrap_or_else(|problem| {
        let environment = reader.include.environment.iter().map(|name| format!(" {name}"));
        let entry =
            reader.app_of_entry(Tool::Helmfile, &String::from_iter([path.into()].into_iter().chain(environment)), "");
        Reading { apps: vec![App { problems: vec![problem], ..entry }], ..Reading::default() }
    })
}

fn releases(reader: &Reader, path: &str) -> Result<Reading, Diagnostic> {
    if reader.request.confine_to.is_some() {
        let problem =
            Diagnostic::error("an agent does not run helmfile, whose templates can read any file and run any program");
        return Err(problem.hint("deploy these releases with `windlass apply`, from a project of their own"));
    }
    let file = file_at(&reader.request.base.join(path));
    file.metadata().map_err(|why| Diagnostic::error(format!("cannot read {}: {why}", file.display())))?;
    let environment = reader.include.environment.as_deref().unwrap_or("default");
    let states = builds::read(|shown| state::parse(&build(&file, environment, shown, &reader.request.stop)?))?;
    let mut releases = Vec::new();
    let mut after = Vec::new();
    let mut of_last_file = 0..0;
    for state in states.iter().filter(|state| !state.releases.is_empty()) {
        // helmfile finishes one file before it begins the next.
        after.extend(state.releases.iter().map(|_| of_last_file.clone().collect::<Vec<_>>()));
        of_last_file = releases.len()..after.len();
        releases.extend(state.releases.iter().map(|written| Release { reader, environment, state, written }));
    }
    if releases.is_empty() {
        return Err(Diagnostic::error(format!("the helmfile has no release in the environment {environment}")));
    }
    let mut apps: Vec<App> = releases.iter().zip(after).map(|(it, after)| App { after, ..it.app() }).collect();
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
    let skipped = apps.iter().filter(|app| is_skipped(app)).map(|app| app.from.clone()).collect();
    let apps = crate::order::settle(apps, |index, app| releases[index].is_installed() && !is_skipped(app));
    Ok(Reading { apps, skipped, ..Reading::default() })
}

fn file_at(path: &Path) -> PathBuf {
    USUAL_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists()).unwrap_or_else(|| path.to_owned())
}
