//! One app on one cluster, before it has its name.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use windlass_fetch::address::without_password;
use windlass_manifest::{Diagnostic, Node, Object, Position};

use crate::fields::Fields;
use crate::notes::{Notes, note, subject};
use crate::repository::{Repository, Sight, exclude};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Active,
    /// Written as a comment.
    Disabled,
    /// It is not written, and only passes its dependencies on.
    Empty,
    /// For a cluster that was not chosen.
    Elsewhere,
}

/// Why one app comes after another. Where the reasons form a cycle, the later ones here give way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    Declared,
    /// The other holds what this one needs.
    Needs,
    Implied,
}

#[derive(Clone, Default)]
pub struct App {
    /// What it came from. Apps of several clusters that came from the same become the targets of one.
    pub from: String,
    pub position: Option<Position>,
    /// The best first.
    pub names: Vec<String>,
    /// Of two apps that want one name, this one takes its second choice.
    pub yields_name: bool,
    pub state: State,
    /// Names the context. None stands for the current one.
    pub cluster: Option<String>,
    /// Its controller runs on another cluster, so the current context is no safe guess.
    pub is_remote_cluster: bool,
    /// It holds nothing but documents that were not carried over.
    pub is_for_controller: bool,
    /// No document says that it is deployed.
    pub is_guess: bool,
    pub sources: Vec<Node>,
    /// The other fields of the project's app, but for `name`, `dependsOn` and `targets`.
    pub fields: Node,
    /// What it is known to render.
    pub objects: Vec<Object>,
    /// Indexes of [`Found::apps`].
    pub after: Vec<(Reason, usize)>,
    pub notes: Notes,
}

impl App {
    pub fn of(document: &Object) -> Self {
        let names = vec![document.name().to_owned(), format!("{}-{}", document.namespace(), document.name())];
        Self { from: subject(document), position: document.position, names, ..Self::default() }
    }

    fn note(&self, position: Option<Position>, text: &str) -> Diagnostic {
        match position {
            None if self.is_guess => Diagnostic::warning(text).at(self.position),
            _ => note(&self.from, position.or(self.position), text),
        }
    }

    pub fn lose(&mut self, text: &str) {
        self.notes.not_carried_over.push(self.note(None, text));
    }

    pub fn assume(&mut self, text: &str) {
        self.notes.assumptions.push(self.note(None, text));
    }

    pub fn disable(&mut self, why: &str) {
        self.lose(&format!("commented out, since {why}"));
        self.state = State::Disabled;
    }

    pub fn disable_for(&mut self, why: &str, problem: &Diagnostic) {
        let text = format!("commented out, since {why}: {}", first_line(problem));
        self.notes.not_carried_over.push(self.note(problem.position, &text));
        self.state = State::Disabled;
    }

    /// For what many apps may assume alike.
    pub fn assume_once(&mut self, subject: &str, position: Option<Position>, text: &str) {
        self.notes.assumptions.push(note(subject, position, text));
    }

    pub fn assume_local(&mut self, url: &str, revision: &str, position: Option<Position>) {
        let at = if matches!(revision, "" | "HEAD") { String::new() } else { format!(" at {revision}") };
        let text = "no remote of this checkout, but taken to be this repository wherever the path exists here";
        self.assume_once(&format!("{}{at}", without_password(url)), position, text);
    }

    pub fn assume_unseen(&mut self) {
        self.assume(
            "its source is another repository or revision; a controller's documents there stay ordinary objects",
        );
    }

    /// The address as it may be written.
    pub fn address(&mut self, url: &str) -> String {
        let address = without_password(url);
        if address != url {
            self.lose(&format!("the credentials in the address {address}; git and helm use your own"));
        }
        address
    }

    /// `name` is relative to a chart in another repository, where it is looked for unless the project has it too.
    pub fn values_file_in_git(&mut self, name: &str, repository: &Repository) -> Option<Node> {
        // A chart's own values count anyway.
        let is_default = name.trim_start_matches("./") == "values.yaml";
        if !is_default && repository.directory.join(name).exists() {
            self.disable(&format!("its values file {name} would be taken for the one of that name here"));
        }
        (!is_default).then(|| name.into())
    }

    /// Builds one of its local sources, and acts on what is seen.
    pub fn look(&mut self, index: usize, repository: &Repository) -> Rc<Sight> {
        let (namespace, source) = (self.fields.text("namespace"), &mut self.sources[index]);
        let mut sight = repository.look(source, &namespace, None);
        if sight.problem.is_some() && source.has("directory") {
            for (pattern, problem) in repository.broken_parts(source, &sight.reach) {
                exclude(source, &pattern);
                let text = format!("{pattern} is excluded, since it does not build: {}", first_line(&problem));
                self.notes.not_carried_over.push(note(&self.from, problem.position, &text));
            }
            sight = repository.look(source, &namespace, None);
        }
        sight.permit(source, repository);
        match &sight.problem {
            // Its patches may well be for the parts that were not fetched.
            Some(_) if sight.reach.is_remote && !repository.holds_controller_documents(&sight.reach) => {}
            Some(problem) if sight.reach.is_remote => {
                self.disable_for("it does not build without its remote parts", problem)
            }
            Some(problem) => self.disable_for("it does not build", problem),
            None => {}
        }
        sight
    }
}

pub fn first_line(problem: &Diagnostic) -> &str {
    problem.message.lines().next().unwrap_or_default()
}

#[derive(Default)]
pub struct Found {
    pub apps: Vec<App>,
    /// Those that belong to no app.
    pub notes: Notes,
    /// The files that the apps read.
    pub used: BTreeSet<PathBuf>,
}

impl Found {
    pub fn absorb(&mut self, mut other: Self) {
        for (_, index) in other.apps.iter_mut().flat_map(|app| &mut app.after) {
            *index += self.apps.len();
        }
        self.apps.extend(other.apps);
        self.notes.absorb(other.notes);
        self.used.extend(other.used);
    }
}
