//! Checks `-n` and `--context` against a project. They stand only for what a unit does not say, and narrow nothing.

use windlass_manifest::Diagnostic;

use crate::{Clusters, Project, Unit};

const HINT: &str = "choose the apps and clusters of a run with --app and --target";

#[derive(Clone, Copy)]
enum Flag {
    Context,
    Namespace,
}

impl Flag {
    const ALL: [Self; 2] = [Self::Context, Self::Namespace];

    fn name(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Namespace => "namespace",
        }
    }

    fn given(self, clusters: &Clusters) -> Option<&str> {
        match self {
            Self::Context => clusters.given_context(),
            Self::Namespace => clusters.namespace.as_deref(),
        }
    }

    fn in_file(self, unit: &Unit) -> Option<&str> {
        match self {
            Self::Context => unit.context.as_deref(),
            Self::Namespace => unit.namespace.as_deref(),
        }
    }

    /// Whether any unit takes anything from the flag.
    ///
    /// A mirror that names no context has its original in the given one. But the context of a target is not meant for that.
    fn is_used(self, clusters: &Clusters, units: &[Unit]) -> bool {
        if units.iter().any(|unit| self.in_file(unit).is_none()) {
            return true;
        }
        let names_a_target = units.iter().any(|unit| self.in_file(unit) == self.given(clusters));
        let has_mirror = units.iter().flat_map(Unit::originals).any(|original| original.context.is_none());
        matches!(self, Self::Context) && has_mirror && !names_a_target
    }

    fn overruled_by(self, clusters: &Clusters, unit: &Unit) -> Option<Diagnostic> {
        let own = self.in_file(unit)?;
        if own == self.given(clusters)? {
            return None;
        }
        let flag = self.name();
        let problem = Diagnostic::error(format!("--{flag} does not apply, since the project names the {flag} {own}"));
        Some(problem.at(unit.position).hint(HINT))
    }
}

/// An error if the file gives the unit another context or namespace than a flag does.
pub fn overruled_flag(clusters: &Clusters, unit: &Unit) -> Option<Diagnostic> {
    Flag::ALL.into_iter().find_map(|flag| flag.overruled_by(clusters, unit))
}

/// Refuses a flag that no unit of the run would use, unless the file says the same for all of them.
///
/// Whoever gave it most likely meant to narrow the run, and would otherwise deploy to every target.
pub fn refuse_unused_flags(clusters: &Clusters, project: &Project) -> Result<(), Diagnostic> {
    for flag in Flag::ALL {
        if flag.is_used(clusters, &project.units) {
            continue;
        }
        for unit in &project.units {
            if let Some(problem) = flag.overruled_by(clusters, unit) {
                let note =
                    format!("no app of this run takes its {} from the flag, so nothing was planned", flag.name());
                return Err(problem.about(unit).note(note));
            }
        }
    }
    Ok(())
}
