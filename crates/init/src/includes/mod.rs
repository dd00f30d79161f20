//! The few lines that include what a repository has for Flux, Argo CD or helmfile.
//!
//! Nothing is converted. The documents are read only to find where they start, and what a project cannot cover.

mod candidates;
mod clusters;
mod entries;
mod helmfile;
mod report;
mod trial;

use std::collections::BTreeSet;

use entries::Entry;
use trial::Trials;
use windlass_import::{Reading, Tool};
use windlass_manifest::{Diagnostic, Node};

use crate::draft::text::{comment, flow};
use crate::draft::tidy;
use crate::fields::{map, when};
use crate::notes::Notes;
use crate::repository::Repository;
use crate::{Draft, DraftedApp, check_choice};

/// The lists of a project's file, each item of which is one line.
#[derive(Clone, Default)]
pub struct Lines {
    pub working_tree: Vec<Node>,
    pub clusters: Vec<Node>,
    pub include: Vec<Node>,
}

/// The result is `None` for a repository without such documents.
pub fn draft(repository: &Repository, cluster: Option<&str>) -> Result<Option<Draft>, Diagnostic> {
    let mut notes = Notes::default();
    let trials = Trials::new(repository, &mut notes);
    let mut found = Vec::new();
    for tool in [Tool::Flux, Tool::ArgoCd] {
        found.extend(entries::find(&trials, tool, &found, &mut notes));
    }
    if found.is_empty() {
        found = helmfile::entries(repository, &mut notes);
    } else {
        helmfile::list_as_left_out(repository, &mut notes);
    }
    if found.is_empty() {
        return Ok(None);
    }
    report::unused(repository, &found, &mut notes);
    choose(&mut found, cluster)?;
    report::fixed_lists(repository, &found, &mut notes);

    let homes: BTreeSet<&String> = found.iter().flat_map(|entry| &entry.cluster).collect();
    // Otherwise each Argo CD would generate Applications for the clusters of all the others.
    let has_argocd = found.iter().any(|entry| entry.tool == Tool::ArgoCd);
    let home = |name: &String| map([("name", name.as_str().into()), ("registered", when(has_argocd, false))]);
    let mut lines = Lines {
        working_tree: trials.working_tree.clone(),
        clusters: homes.into_iter().map(home).collect(),
        include: found.iter().map(Entry::line).collect(),
    };
    let readings = clusters::add_destinations(&trials, &mut lines);
    report::of_readings(&readings, &mut notes);
    // A file that cannot be read may hold a document. Where an include reads it, that is its problem already.
    let mentions_a_document = |problem: &&Diagnostic| {
        let text = problem.position.and_then(|at| windlass_render::files::read_text((*at.file.text()).as_ref()).ok());
        text.is_none_or(|text| text.contains(".toolkit.fluxcd.io/") || text.contains("argoproj.io/v1alpha1"))
    };
    notes.not_carried_over.extend(repository.unreadable.iter().filter(mentions_a_document).cloned());
    Ok(Some(Draft {
        text: text(&lines),
        apps: drafted_apps(&readings),
        not_carried_over: tidy(notes.not_carried_over, repository, true),
        assumptions: tidy(notes.assumptions, repository, false),
    }))
}

/// Keeps the entries of the chosen cluster. Those of a single cluster go to the current context.
fn choose(found: &mut Vec<Entry>, cluster: Option<&str>) -> Result<(), Diagnostic> {
    if let Some(cluster) = cluster {
        check_choice(cluster, found.iter().filter_map(Entry::name).collect())?;
        found.retain(|entry| entry.name().is_none_or(|name| name == cluster));
    }
    if found.iter().map(|entry| &entry.cluster).collect::<BTreeSet<_>>().len() == 1 || cluster.is_some() {
        for entry in found {
            entry.cluster = None;
        }
    }
    Ok(())
}

impl Entry {
    /// What `--cluster` calls it.
    fn name(&self) -> Option<&str> {
        self.cluster.as_deref().or(self.environment.as_deref())
    }

    fn line(&self) -> Node {
        let field = match self.tool {
            Tool::Flux => "flux",
            Tool::ArgoCd => "argocd",
            Tool::Helmfile => "helmfile",
        };
        let text = |text: &Option<String>| when(text.is_some(), text.clone().unwrap_or_default());
        map([(field, self.source.clone()), ("environment", text(&self.environment)), ("cluster", text(&self.cluster))])
    }
}

fn text(lines: &Lines) -> String {
    let mut out = comment(
        "Written by `windlass init`. `windlass apps` lists what it includes, and `windlass plan` what that would do.",
    );
    out += "apiVersion: windlass.dev/v1\nkind: Project\n";
    for (field, items, remark) in [
        (
            "workingTree",
            &lines.working_tree,
            Some("The documents name these repositories, and the files here are taken for them."),
        ),
        (
            "clusters",
            &lines.clusters,
            Some("Each is reached through the context of its name, unless it has a `context`."),
        ),
        ("include", &lines.include, None),
    ] {
        if !items.is_empty() {
            out.extend(remark.map(comment));
            out += &format!("{field}:\n");
            out.extend(items.iter().map(|item| format!("- {}\n", flow(item))));
        }
    }
    out
}

/// An app on several clusters is listed once.
fn drafted_apps(readings: &[Reading]) -> Vec<DraftedApp> {
    let mut drafted: Vec<DraftedApp> = Vec::new();
    for app in readings.iter().flat_map(|reading| &reading.apps) {
        let from = app.from.to_string();
        match drafted.iter_mut().find(|other| other.name == app.name && other.from == from) {
            Some(other) => other.contexts.extend(app.context.clone()),
            None => {
                drafted.push(DraftedApp { name: app.name.clone(), from, contexts: Vec::from_iter(app.context.clone()) })
            }
        }
    }
    drafted
}
