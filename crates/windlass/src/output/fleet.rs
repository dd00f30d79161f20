//! Every app at every target, as a table.

use std::collections::BTreeMap;

use anstyle::Style;
use jiff::Timestamp;
use windlass_deploy::fleet::{FleetApp, FleetView, Sync};
use windlass_fetch::git;
use windlass_words::state;

use super::terminal::{BAD, GOOD, NOTABLE, STRONG, paint, printable};
use super::{status, table};

const HEADER: [&str; 9] = ["APP", "TARGET", "NAMESPACE", "HEALTH", "SYNC", "REVISION", "COMMIT", "AGE", "IMAGES"];
const MOST_IMAGES: usize = 2;
const MOST_CAUSES: usize = 20;

pub fn style_of(sync: Sync) -> Style {
    match sync {
        Sync::Synced => GOOD,
        _ if sync <= Sync::Unfinished => BAD,
        _ => NOTABLE,
    }
}

/// The table, then why apps need attention, and then their number.
pub fn text(view: &FleetView) -> String {
    let now = Timestamp::now();
    let style = |row: usize, column: usize| match HEADER[column] {
        "HEALTH" => status::style_of(view.apps[row].health),
        "SYNC" => style_of(view.apps[row].state.sync),
        _ => Style::new(),
    };
    let table = table::styled(HEADER, view.apps.iter().map(|app| cells(app, now)), style);
    format!("{table}{}\n{}\n", causes(view), summary(view))
}

/// Like [`text`], for a screen of this many lines. What needs attention comes first.
pub fn screen(view: &FleetView, height: usize) -> String {
    let mut apps = view.apps.clone();
    let causes = causes(view);
    let room = height.saturating_sub(causes.lines().count() + 5).max(3);
    if apps.len() <= room {
        return text(view);
    }
    apps.sort_by_key(|app| app.urgency());
    apps.truncate(room);
    let table = table::aligned(HEADER, apps.iter().map(|app| cells(app, Timestamp::now())));
    format!("{table}and {} more\n{causes}\n{}\n", view.apps.len() - room, summary(view))
}

/// One row on a line of its own, without its age, for a log of changes.
pub fn line(app: &FleetApp) -> String {
    let [_, _, namespace, health, sync, revision, commit, _, images] = cells(app, Timestamp::now());
    let cause = app.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
    printable(format!(
        "{} in {namespace}: {health}, {sync}, revision {revision}, commit {commit}, {images}{cause}",
        name(app)
    ))
}

pub fn name(app: &FleetApp) -> String {
    let name = &app.place.app.name;
    app.place.target.as_ref().map_or_else(|| name.clone(), |target| format!("{name}/{target}"))
}

fn cells(app: &FleetApp, now: Timestamp) -> [String; 9] {
    let mut images: Vec<_> = app.images.iter().take(MOST_IMAGES).map(|image| state::short_image(image)).collect();
    images.extend(app.images.len().checked_sub(MOST_IMAGES).filter(|more| *more > 0).map(|more| format!("+{more}")));
    [
        Some(app.place.app.name.clone()),
        app.place.target.clone(),
        Some(app.place.app.namespace.clone()),
        Some(app.health.to_string()),
        Some(app.state.sync.to_string()),
        app.revision.map(|number| number.to_string()),
        app.commit.as_deref().map(git::abbreviate),
        app.updated.map(|time| state::age(time, now)),
        Some(images.join(",")).filter(|images| !images.is_empty()),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".into()))
}

/// A line for each app that needs attention, or has a release at its gate. A cluster that is away is named once, by its warning.
fn causes(view: &FleetView) -> String {
    let is_told = |app: &FleetApp| view.warnings.iter().any(|warning| app.cause() == Some(&warning.message));
    let is_notable = |app: &FleetApp| app.needs_attention || app.gate.is_some();
    let mut apps: Vec<_> = view.apps.iter().filter(|app| is_notable(app) && !is_told(app)).collect();
    apps.sort_by_key(|app| app.urgency());
    let line = |app: &&FleetApp| {
        let causes: Vec<_> = app.cause().into_iter().chain(app.gate_besides(app.cause())).collect();
        format!("{} {}\n", paint(STRONG, name(app) + ":"), printable(causes.join("; ")))
    };
    let mut text: String = apps.iter().take(MOST_CAUSES).map(line).collect();
    if apps.len() > MOST_CAUSES {
        text += &format!("and {} more; `windlass status APP` tells of each\n", apps.len() - MOST_CAUSES);
    }
    if text.is_empty() { text } else { format!("\n{text}") }
}

fn summary(view: &FleetView) -> String {
    let mut by_health = BTreeMap::new();
    for app in &view.apps {
        *by_health.entry(app.health).or_insert(0) += 1;
    }
    let counts: Vec<_> = by_health.iter().map(|(health, count)| format!("{count} {health}")).collect();
    let attention = match view.apps.iter().filter(|app| app.needs_attention).count() {
        0 if view.is_loading => "A cluster has yet to answer.".into(),
        0 => "Nothing needs attention.".into(),
        1 => "1 needs attention.".into(),
        count => format!("{count} need attention."),
    };
    format!("{}. {attention}", counts.join(", "))
}
