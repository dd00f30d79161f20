//! The file: a head, the apps with where each came from, and what could not be carried over.

use super::join::Joined;
use super::text::{self, comment};
use crate::app::App;
use crate::notes::Notes;

pub fn project(joined: &[Joined], apps: &[App], notes: &Notes) -> String {
    let members = || joined.iter().flat_map(|it| &it.members).map(|member| &apps[*member]);
    let mut out = comment("Written by `windlass init`. See what it would do with `windlass plan`.");
    if members().any(|app| app.cluster.is_some()) {
        out += &comment("Each `context` is named after a cluster or environment; make it match your kubeconfig.");
    }
    out += "apiVersion: windlass.dev/v1\nkind: Project\n";
    out += "apps:\n";
    for (index, app) in joined.iter().enumerate() {
        out += if index == 0 { "" } else { "\n" };
        out += &comment(&origin(app, apps));
        let mut lines = String::new();
        text::item(&app.to_node(apps), 0, &mut lines);
        out += &if app.is_active { lines } else { lines.lines().map(comment).collect() };
    }
    for (heading, notes) in [("Not carried over:", &notes.not_carried_over), ("Assumed:", &notes.assumptions)] {
        if !notes.is_empty() {
            out += &format!("\n{}", comment(heading));
            out.extend(notes.iter().map(|note| comment(&format!("- {note}"))));
        }
    }
    out
}

fn origin(app: &Joined, apps: &[App]) -> String {
    format!("From {}{}", apps[app.members[0]].from, if app.is_active { "" } else { "; see below for why it is off" })
}
