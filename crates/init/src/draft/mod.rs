//! From the apps of each cluster to one file.

mod clashes;
mod join;
pub mod text;
mod write;

use std::collections::HashSet;

use windlass_formats::project;
use windlass_manifest::Diagnostic;

use crate::app::{App, Found, State};
use crate::fields::Fields;
use crate::notes::Notes;
use crate::repository::Repository;
use crate::{Draft, DraftedApp};

pub fn of(found: Found, repository: &Repository) -> Draft {
    let Found { mut apps, mut notes, .. } = found;
    for app in apps.iter_mut().filter(|app| app.state == State::Active) {
        check(app);
    }
    clashes::settle(&mut apps);
    let mut joined = join::all(&apps);
    joined.sort_by_key(|it| !it.is_active);
    for app in apps.iter().filter(|app| app.state != State::Elsewhere) {
        notes.absorb(app.notes.clone());
    }
    let notes = Notes {
        not_carried_over: tidy(notes.not_carried_over, repository, true),
        assumptions: tidy(notes.assumptions, repository, false),
    };
    let drafted = joined.iter().filter(|it| it.is_active).map(|it| DraftedApp {
        name: it.name.clone(),
        from: apps[it.members[0]].from.clone(),
        contexts: it.members.iter().filter_map(|member| apps[*member].cluster.clone()).collect(),
    });
    Draft {
        text: write::project(&joined, &apps, &notes),
        apps: drafted.collect(),
        not_carried_over: notes.not_carried_over,
        assumptions: notes.assumptions,
    }
}

/// Comments out an app that a project cannot hold, since it must not spoil the file.
fn check(app: &mut App) {
    let mut written = app.fields.clone();
    written.put("name", "app");
    written.put("sources", app.sources.clone());
    if let Err(problems) = project::App::check(&written)
        && let Some(problem) = problems.first()
    {
        app.disable_for("a project cannot say this", problem);
    }
}

/// Sorts notes by file and line, and keeps each once: at each place, or only at the first.
pub fn tidy(notes: Vec<Diagnostic>, repository: &Repository, at_each_place: bool) -> Vec<Diagnostic> {
    let mut notes: Vec<Diagnostic> = notes.into_iter().map(|note| repository.localize(note)).collect();
    notes.sort_by_cached_key(|note| (note.position.map(|at| (at.file.text(), at.line)), note.message.clone()));
    let mut seen = HashSet::new();
    // A note about a whole file or directory has no other subject than that.
    notes.retain(|note| seen.insert((note.message.clone(), note.position.filter(|at| at_each_place || at.line == 0))));
    notes
}
