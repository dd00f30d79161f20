//! A digest of all that a project and its included documents say of a unit, apart from where they say it.
//!
//! The unit is taken apart field by field, so that a new field cannot be forgotten here.

use std::fmt::{Debug, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use windlass_import::{Ancestor, App, Tool, hash_spellings};

use crate::{Project, Unit};

/// The digest of a unit whose project lies below `root`. It may cover secret values, so it is never stored or shown.
///
/// `root` is an absolute path without links.
pub(super) fn digest(project: &Project, unit: &Unit, root: &Path) -> u64 {
    let Unit {
        app,
        target,
        context,
        namespace,
        stage,
        stated_stage: _,
        after,
        timeout,
        settle,
        rolls_back_on_failure,
        position: _,
        included,
        is_departed,
        account,
        problems,
        included_dependencies: _,
        has_later_stage,
        given_sources: _,
        options,
        sources,
        values_files,
        values,
        vars,
        vars_from,
        is_lenient,
        images,
        storage,
        ignored,
        mirrors: _,
        health_rules,
    } = unit;
    let mut after: Vec<_> = after.iter().map(|index| project.units[*index].to_string()).collect();
    after.sort();

    let mut text = Text::default();
    text.add((&project.name, app, target, context, namespace, account, is_departed, problems.len()));
    text.add((stage, after, has_later_stage, project.gate_of(unit), timeout, settle, rolls_back_on_failure, options));
    // helmfile names a chart outside the project's directory by its absolute path.
    let is_of_helmfile = included.as_ref().is_some_and(|app| app.tool == Tool::Helmfile);
    let written = format!("{sources:?}");
    text.add(if is_of_helmfile { written.replace(&format!("\"{}/", root.display()), "\"//") } else { written });
    text.add((values_files, values, vars, vars_from, is_lenient, images, storage, ignored));
    text.add((Vec::from_iter(unit.originals()), health_rules.digest()));
    if let Some(app) = included {
        text.add_included(app, root);
    }

    let mut hasher = DefaultHasher::new();
    text.0.hash(&mut hasher);
    let trees = sources.iter().flat_map(|source| {
        let written = source.values.iter().chain(&source.kustomize).map(|map| &map.node);
        written.chain(&source.imported.post_renderers)
    });
    trees.chain(values).for_each(|tree| hash_spellings(tree, &mut hasher));
    hasher.finish()
}

/// Values as `Debug` writes them. It writes a tree as JSON, without positions.
#[derive(Default)]
struct Text(String);

impl Text {
    fn add(&mut self, value: impl Debug) {
        // Writing to a string cannot fail.
        let _ = write!(self.0, "{value:?}");
    }

    /// Adds what [`Unit::of_included`] has not copied into the unit.
    fn add_included(&mut self, app: &App, root: &Path) {
        let App { tool, controller, cluster, hold, outlives_its_document, base, behaviour, .. } = app;
        let App { managed_namespace, is_empty, may_be_empty, settings, is_decrypted, grants, limits, .. } = app;
        for Ancestor { document, is_kept, is_by_hand } in app.lineage() {
            self.add((document.to_string(), is_kept, is_by_hand));
        }
        let base = Path::new(".").join(base).canonicalize().unwrap_or_else(|_| base.clone());
        self.add((tool, controller, cluster, hold, outlives_its_document, base.strip_prefix(root).ok(), behaviour));
        self.add((managed_namespace, is_empty, may_be_empty, settings, is_decrypted, grants, limits));
    }
}
