//! Makes one app, with a target for each cluster, of the apps that came from the same place.

use std::collections::HashSet;

use windlass_manifest::{Map, Node};

use crate::app::{App, State};
use crate::fields::{Fields, map, when};
use crate::paths::label;

/// What a target may have of its own, besides its source.
const PER_TARGET: [&str; 1] = ["namespace"];

pub struct Joined {
    pub name: String,
    pub is_active: bool,
    /// Indexes of the apps, of which there is at least one.
    pub members: Vec<usize>,
}

pub fn all(apps: &[App]) -> Vec<Joined> {
    let mut joined: Vec<Joined> = Vec::new();
    for (index, app) in apps.iter().enumerate().filter(|(_, it)| matches!(it.state, State::Active | State::Disabled)) {
        match joined.iter_mut().find(|it| it.members.iter().all(|member| can_join(&apps[*member], app))) {
            Some(other) => other.members.push(index),
            None => {
                joined.push(Joined { name: String::new(), is_active: app.state == State::Active, members: vec![index] })
            }
        }
    }
    name(&mut joined, apps);
    joined
}

fn can_join(one: &App, other: &App) -> bool {
    let settings = |app: &App| {
        let entries = app.fields.entries_at(&[]).filter(|(key, _)| !PER_TARGET.contains(&key.as_str()));
        entries.map(|(key, value)| (key.clone(), value.clone())).collect::<Map>()
    };
    let are_apart = || one.cluster.as_ref().zip(other.cluster.as_ref()).is_some_and(|(a, b)| label(a) != label(b));
    one.from == other.from && one.state == other.state && are_apart() && settings(one) == settings(other)
}

fn name(joined: &mut [Joined], apps: &[App]) {
    let mut order: Vec<&mut Joined> = joined.iter_mut().collect();
    order.sort_by_key(|it| !it.is_active);
    let mut taken = HashSet::new();
    let mut origins = HashSet::new();
    for app in order {
        let first = &apps[app.members[0]];
        let best = label(first.names.first().map_or("", String::as_str));
        // The same app on another cluster is told apart by that.
        let by_cluster = first.cluster.iter().filter(|_| !origins.insert(&first.from)).map(|it| format!("{best}-{it}"));
        let wished: Vec<String> = by_cluster.chain(first.names.iter().cloned()).map(|it| label(&it)).collect();
        let numbered = (2..).map(|number| label(&format!("{}-{number}", &best[..best.len().min(52)])));
        app.name = wished.into_iter().chain(numbered).find(|it| taken.insert(it.clone())).unwrap_or_default();
    }
}

impl Joined {
    /// The app as the project has it.
    pub fn to_node(&self, apps: &[App]) -> Node {
        let mut members: Vec<App> = self.members.iter().map(|it| self.shortened(&apps[*it])).collect();
        let mut targets: Vec<Node> = members.iter().map(target).collect();
        move_values(&mut members, &mut targets);
        let mut whole = map([("name", self.name.as_str().into())]);
        for member in &mut members {
            match member.sources.as_slice() {
                [only] => member.fields.put("source", short(only)),
                several => member.fields.put("sources", several.iter().map(short).collect::<Vec<_>>()),
            }
        }
        for (member, target) in members.iter().zip(&mut targets) {
            for (key, value) in member.fields.entries_at(&[]) {
                let is_shared = members.iter().all(|other| other.fields.get(key) == Some(value));
                if is_shared { &mut whole } else { &mut *target }.put(key, value.clone());
            }
        }
        whole.put("targets", when(members.iter().any(|it| it.cluster.is_some()), targets));
        whole
    }

    /// Without what goes without saying.
    fn shortened(&self, app: &App) -> App {
        let mut app = App { objects: Vec::new(), ..app.clone() };
        for source in app.sources.iter_mut().filter(|source| source.text("releaseName") == self.name) {
            source.remove_at(&["releaseName"]);
        }
        app
    }
}

fn target(app: &App) -> Node {
    let context = app.cluster.as_deref().unwrap_or_default();
    map([("name", label(context).into()), ("context", context.into())])
}

/// Sources that differ only in their values become one, with those values on the targets. A target's values win over
/// the source's, so the weaker sorts can move only if the stronger do.
fn move_values(members: &mut [App], targets: &mut [Node]) {
    for moved in [&[][..], &["values"], &["valuesFiles"], &["values", "valuesFiles"]] {
        let rest = |app: &App| {
            let [source] = app.sources.as_slice() else { return None };
            let mut source = source.clone();
            moved.iter().for_each(|field| drop(source.remove_at(&[field])));
            let is_outdone = moved.contains(&"valuesFiles") && (source.has("values") || source.has("valuesFrom"));
            Some(source).filter(|_| !is_outdone)
        };
        let Some(shared) = members.first().and_then(rest) else { continue };
        if members.iter().all(|member| rest(member).as_ref() == Some(&shared)) {
            for (member, target) in members.iter_mut().zip(targets) {
                moved.iter().for_each(|field| target.put(field, member.sources[0].field(field)));
                member.sources = vec![shared.clone()];
            }
            return;
        }
    }
}

fn short(source: &Node) -> Node {
    let is_only_path = source.as_map().is_some_and(|map| map.len() == 1) && source.has("path");
    if is_only_path { source.field("path") } else { source.clone() }
}
