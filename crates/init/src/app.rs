//! One app on one cluster, before it has its name.

use std::rc::Rc;

use windlass_manifest::{Diagnostic, Node, Object, Position};

use crate::fields::Fields;
use crate::notes::{Notes, note};
use crate::repository::{Repository, Sight, exclude};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Active,
    /// Written as a comment.
    Disabled,
    /// It has no objects, and is not written.
    Empty,
    /// For a cluster that was not chosen.
    Elsewhere,
}

#[derive(Clone, Default)]
pub struct App {
    /// What it came from. Apps of several clusters that came from the same become the targets of one.
    pub from: String,
    pub position: Option<Position>,
    /// The best first.
    pub names: Vec<String>,
    pub state: State,
    /// Names the context. None stands for the current one.
    pub cluster: Option<String>,
    pub sources: Vec<Node>,
    /// The other fields of the project's app, but for `name` and `targets`.
    pub fields: Node,
    /// What it is known to render.
    pub objects: Vec<Object>,
    pub notes: Notes,
}

impl App {
    fn note(&self, position: Option<Position>, text: &str) -> Diagnostic {
        match position {
            None => Diagnostic::warning(text).at(self.position),
            Some(_) => note(&self.from, position, text),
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

    /// Builds one of its local sources, and acts on what is seen.
    pub fn look(&mut self, index: usize, repository: &Repository) -> Rc<Sight> {
        let (namespace, source) = (self.fields.text("namespace"), &mut self.sources[index]);
        let mut sight = repository.look(source, &namespace);
        if sight.problem.is_some() && source.has("directory") {
            for (pattern, problem) in repository.broken_parts(source, &sight.reach) {
                exclude(source, &pattern);
                let text = format!("{pattern} is excluded, since it does not build: {}", first_line(&problem));
                self.notes.not_carried_over.push(note(&self.from, problem.position, &text));
            }
            sight = repository.look(source, &namespace);
        }
        sight.permit(source, repository);
        match &sight.problem {
            // Its patches may well be for the parts that were not fetched.
            Some(_) if sight.reach.is_remote => {}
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
}
