//! What a Project's types cannot say: that names are unique, and that `dependsOn` leads somewhere.

use std::collections::{HashMap, HashSet};

use windlass_manifest::Diagnostic;

use super::{App, Cluster, Project, SourceOrPath, Target, Vars, field_pattern, is_variable_name, notify, stages};
use crate::Written;

pub(super) fn problems(project: &Project) -> Vec<Diagnostic> {
    let mut problems = misnamed(&project.vars);
    let mut apps = HashMap::new();
    for app in &project.apps {
        if apps.insert(app.name.as_str(), app).is_some() {
            let problem = app.name.error(format!("there are two apps named {}", app.name.as_str()));
            problems.push(problem.hint("rename one, or make the two `targets` of one app"));
        }
        problems.extend(of_app(app));
        problems.extend(of_chosen_clusters(app, &project.clusters));
    }
    problems.extend(of_clusters(&project.clusters));
    problems.extend(stages::problems(&project.stages));
    problems.extend(project.notify.iter().flat_map(notify::problems));
    problems.extend(project.include.iter().flat_map(|include| include.problems(&project.clusters)));
    // The apps of includes are known only once those are read.
    let is_unknown = |name: &str| project.include.is_empty() && !apps.contains_key(name);
    for wanted in project.apps.iter().flat_map(|app| &app.depends_on).filter(|it| is_unknown(it)) {
        let problem = wanted.error(format!("dependsOn names {}, which is no app of this project", wanted.as_str()));
        problems.push(problem.suggest(wanted, apps.keys().copied()));
    }
    problems.extend(cycle(project, &apps));
    problems.sort_by_key(|problem| problem.position.map(|position| position.line));
    problems
}

pub(super) fn of_app(app: &Written<App>) -> Vec<Diagnostic> {
    let mut problems = misnamed(&app.vars);
    problems.extend(of_sources(app, &app.source, &app.sources));
    let has_source = app.source.is_some() || !app.sources.is_empty();
    if !has_source && app.targets.is_empty() {
        problems.push(app.error(format!("the app {} needs a `source`", app.name.as_str())));
    }
    let mut names = HashSet::new();
    for target in &app.targets {
        problems.extend(misnamed(&target.vars));
        problems.extend(of_sources(target, &target.source, &target.sources));
        if !has_source && target.source.is_none() && target.sources.is_empty() {
            problems.push(target.error("this target needs a `source`, as its app has none"));
        }
        problems.extend(target.exactly_one("a target", &["name", "clusters"]).err());
        if target.clusters.is_some() && target.context.is_some() {
            problems.push(target.error("a target with `clusters` goes to their contexts, and takes no `context`"));
        }
        if let Some(name) = target.name.as_ref().filter(|name| !names.insert(name.as_str())) {
            problems.push(name.error(format!("the app has two targets named {}", name.as_str())));
        }
    }
    let mut mirrored = HashSet::new();
    for mirror in app.mirror.iter().filter(|mirror| !mirrored.insert((mirror.kind.name(), mirror.name.as_str()))) {
        problems.push(mirror.error(format!("the app has two mirrors {}/{}", mirror.kind.name(), *mirror.name)));
    }
    for rule in &app.ignore_differences {
        if rule.json_pointers.len() + rule.jq_path_expressions.len() + rule.managed_fields_managers.len() == 0 {
            let problem = rule.error("this entry of ignoreDifferences names no field");
            problems.push(problem.hint("give jsonPointers, jqPathExpressions or managedFieldsManagers"));
        }
        let fields = rule.json_pointers.iter().chain(&rule.jq_path_expressions);
        problems.extend(fields.filter(|field| field_pattern(field).is_none()).map(|field| {
            field
                .error("this is neither a JSON pointer nor a plain jq path")
                .hint("write /spec/replicas, or fields, indexes, `[]` and `select(.name == \"a\")`, up to 64 deep")
        }));
    }
    problems
}

fn of_clusters(clusters: &[Written<Cluster>]) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    let mut names = HashSet::new();
    let mut servers = HashSet::new();
    for cluster in clusters {
        problems.extend(misnamed(&cluster.vars));
        if cluster.name.is_empty() || cluster.name.contains(char::is_control) {
            problems.push(cluster.name.error("a cluster's name must be one line of text"));
        } else if !names.insert(cluster.name.as_str()) {
            problems.push(cluster.name.error(format!("there are two clusters named {}", cluster.name.as_str())));
        }
        if cluster.server.as_ref().is_some_and(|server| !servers.insert(server.trim_end_matches('/'))) {
            let problem = cluster.error("an earlier cluster has this `server` too");
            problems.push(problem.hint("Applications find their cluster by it, so give each cluster its own"));
        }
    }
    problems
}

/// A target that chooses no cluster is most likely misspelt, and would make its app vanish from the project.
fn of_chosen_clusters(app: &App, clusters: &[Written<Cluster>]) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    let named = app.targets.iter().filter_map(|target| target.name.as_ref());
    let mut names: HashSet<&str> = named.map(|name| name.as_str()).collect();
    for target in app.targets.iter().filter(|target| target.clusters.is_some()) {
        let chosen = Target::chosen(target, clusters);
        if chosen.is_empty() {
            let problem = target.error("none of the project's `clusters` has these labels");
            problems.push(problem.hint("give them to a cluster, or remove the target"));
        }
        for cluster in chosen.into_iter().filter(|cluster| !names.insert(&cluster.name)) {
            let problem = target.error(format!("the app has two targets named {}", cluster.name.as_str()));
            problems.push(problem.hint("a target is named after its cluster, so let only one of them choose it"));
        }
    }
    problems
}

fn of_sources<T>(owner: &Written<T>, source: &Option<SourceOrPath>, sources: &[SourceOrPath]) -> Vec<Diagnostic> {
    let mut problems: Vec<_> = source.iter().chain(sources).flat_map(SourceOrPath::problems).collect();
    if source.is_some() && !sources.is_empty() {
        problems.push(owner.error("give `source` or `sources`, not both"));
    }
    problems
}

fn misnamed(vars: &Vars) -> Vec<Diagnostic> {
    let misnamed = vars.iter().filter(|(name, _)| !is_variable_name(name)).map(|(name, value)| {
        value
            .error(format!("`{}` cannot be the name of a variable", name.escape_debug()))
            .hint("use letters, digits and underscores, and do not start with a digit")
    });
    misnamed.collect()
}

/// The first that a walk in the order of the file meets. The walk keeps its own stack, since chains may be long.
fn cycle(project: &Project, apps: &HashMap<&str, &Written<App>>) -> Option<Diagnostic> {
    let mut is_on_path: HashMap<&str, bool> = HashMap::new();
    for start in &project.apps {
        let mut path = vec![(start, start.depends_on.iter())];
        while let Some((app, rest)) = path.last_mut() {
            let next = rest.next();
            is_on_path.insert(app.name.as_str(), next.is_some());
            let Some(next) = next else {
                path.pop();
                continue;
            };
            match is_on_path.get(next.as_str()) {
                None => path.extend(apps.get(next.as_str()).map(|app| (*app, app.depends_on.iter()))),
                Some(false) => {}
                Some(true) => {
                    let names = path.iter().map(|(app, _)| app.name.as_str()).skip_while(|it| *it != next.as_str());
                    let circle = names.chain([next.as_str()]).collect::<Vec<_>>().join(" -> ");
                    let problem = next.error(format!("dependsOn has a cycle: {circle}"));
                    return Some(problem.hint("remove one of these dependencies"));
                }
            }
        }
    }
    None
}
