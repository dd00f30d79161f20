//! The variables of a Kustomization's `postBuild`, and the ConfigMaps and Secrets that documents read.

use std::collections::BTreeSet;

use windlass_formats::project::{SettingsKind, is_variable_name};
use windlass_manifest::{Diagnostic, ErrorKind, Object, ObjectId};
use windlass_render::{SOPS_MARK, Variables};

use super::{Flux, has_strategy, is_never_applied};
use crate::pool::{Given, Pool};
use crate::{Access, App, Problems, nodes};

/// Stands for a secret value. It is a valid name, label and host, so that what it lands in still renders.
const PLACEHOLDER: &str = "hidden";

/// What is known of the variables of one Kustomization.
pub struct Substitution {
    variables: Variables,
    secret_values: BTreeSet<String>,
    /// Why some of them are not known.
    problems: Problems,
}

impl Flux<'_> {
    /// Reads a ConfigMap or a Secret from the project's own rendering, or else from the cluster.
    pub(super) fn setting(&self, id: &ObjectId, pool: &Pool, app: &mut App) -> Result<Option<Object>, Problems> {
        match self.rendered_setting(id, pool, app)? {
            Some(object) => Ok(Some(object)),
            None => Ok(self.reader.read_live(id)?),
        }
    }

    /// Gives the app a ConfigMap or a Secret, if the project itself renders that.
    pub(super) fn rendered_setting(
        &self,
        id: &ObjectId,
        pool: &Pool,
        app: &mut App,
    ) -> Result<Option<Object>, Problems> {
        let Some(given) = pool.get(id) else { return Ok(None) };
        // Flux never overwrites such an object, so the cluster's version counts.
        let is_left = has_strategy(&given.object, "ifnotpresent") || is_never_applied(&given.object);
        let live = if is_left { self.reader.read_live(id)? } else { None };
        let object = live.map_or_else(|| given.lend_to(app), Ok)?;
        app.settings.push(object.clone());
        Ok(Some(object))
    }

    pub(super) fn variables(&self, pool: &Pool, app: &mut App) -> Substitution {
        let mut variables = Variables { lenient: true, as_flux: true, ..Variables::default() };
        let mut problems = Vec::new();
        for from in app.vars_from.clone() {
            let id = ObjectId::new("", from.kind.name(), &app.from.namespace, &from.name);
            match self.setting(&id, pool, app) {
                Ok(Some(object)) => self.add_variables(&object, from.kind, &mut variables),
                Ok(None) if from.optional => {}
                Ok(None) => problems.push(
                    from.error(format!("substituteFrom names {id:#}, which does not exist"))
                        .hint("create it; if another app makes it, the next run finds it"),
                ),
                Err(found) => problems.extend(found.into_iter().map(|it| it.at(from.position()))),
            }
        }
        if !(app.vars.is_empty() && app.vars_from.is_empty()) {
            for (name, value) in app.vars.iter().chain(self.reader.request.vars) {
                variables.set(name, value.clone(), app.has_secret_in(value));
            }
        }
        Substitution { variables, secret_values: app.secret_values.clone(), problems }
    }

    fn add_variables(&self, object: &Object, kind: SettingsKind, variables: &mut Variables) {
        let is_concealed = self.reader.request.access == Access::Concealed;
        for name in nodes::keys_of(object).filter(|name| is_variable_name(name)) {
            let value = nodes::text_under(object, name).unwrap_or_default();
            let is_secret = kind == SettingsKind::Secret || value.contains(SOPS_MARK);
            if is_secret && is_concealed {
                variables.set(name, PLACEHOLDER.into(), false);
            } else {
                variables.set(name, value, is_secret);
            }
        }
    }
}

impl Substitution {
    /// Flux replaces nothing where there is no variable, so that `$$` then stays as it is.
    pub fn replace_in(&self, given: &mut Given) {
        let is_off = self.variables.values.is_empty() && self.problems.is_empty();
        if is_off || !self.variables.could_change(&given.object) {
            return;
        }
        if !self.problems.is_empty() {
            given.problems.extend(self.problems.iter().map(|it| it.clone().about("its variables are not known")));
            return;
        }
        let mut secret_values = &*given.secret_values | &self.secret_values;
        given
            .problems
            .extend(self.variables.replace_in(&mut given.object, &mut secret_values).err().unwrap_or_default());
        given.secret_values = secret_values.into();
    }

    /// Says why the Kustomization cannot be deployed. A cluster that is away does not matter to objects without variables.
    pub fn check(self, own: &[Object]) -> Result<(), Problems> {
        let is_away = |problem: &Diagnostic| problem.kind == ErrorKind::Unreachable;
        if self.problems.iter().all(is_away)
            && (self.problems.is_empty() || !own.iter().any(|it| self.variables.could_change(it)))
        {
            return Ok(());
        }
        Err(self.problems)
    }
}
