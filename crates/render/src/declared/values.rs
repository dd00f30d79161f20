//! The values that a project gives a chart, from all their places.

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Node};

use super::{Entry, target_path, values_from};
use crate::all;
use crate::sources::helm::values::{self, merged};
use crate::transforms::variables::Replacer;

type Layer = Result<Node, Vec<Diagnostic>>;

impl Entry<'_> {
    /// Weakest first: files, `valuesFrom`, `values`, each `targetPath`, and then the target's files and values.
    pub(super) fn values(&self) -> Layer {
        let files = |names: &[String]| names.par_iter().map(|name| self.values_file(name)).collect::<Vec<_>>();
        let mut own = files(&self.source.values_files);
        let mut single = Vec::new();
        for reference in &self.source.values_from {
            match (values_from::text(reference, &self.options.destination, &self.reader), &reference.target_path) {
                (Ok(None), _) => {}
                (Ok(Some(text)), Some(path)) if !path.is_empty() => single.push((reference, path, text)),
                (Ok(Some(text)), _) => own.push(values_from::parse(reference, &text, &self.reader).map_err(Vec::from)),
                (Err(problem), _) => own.push(Err(problem.into())),
            }
        }
        own.extend(self.source.values.as_ref().map(|values| self.inline(&values.node)));
        let own = all(own).map(merged).and_then(|mut values| {
            for (reference, path, text) in single {
                let value = values_from::noted(reference, target_path::value(&text), &self.reader);
                target_path::set(&mut values, path, value).ok_or_else(|| {
                    reference.error("`targetPath` is not a valid path").hint(r"write it as for --set: a.b[0].c\.d")
                })?;
            }
            Ok(values)
        });
        let of_target = files(self.app.values_files).into_iter().chain(self.app.values.map(|it| self.inline(it)));
        all([own].into_iter().chain(of_target)).map(merged)
    }

    fn values_file(&self, name: &str) -> Layer {
        let in_project = self.app.base.join(name);
        let beside_chart = if self.source.is_elsewhere() { self.directory().map(|it| it.join(name)) } else { None };
        let is_in_project = self.project.fence.admits(&in_project) && in_project.exists();
        let mut text = match beside_chart.filter(|it| !is_in_project && self.reader.fence.admits(it) && it.exists()) {
            Some(path) => self.reader.text(&path)?,
            None => self.project.text(&in_project)?,
        };
        if let Some(variables) = self.variables_in_values() {
            let mut replacer = Replacer::new(variables, &self.reader.secrets);
            text.text = replacer.in_file(&text.text, text.name);
            replacer.finish()?;
        }
        Ok(values::parse(&text, &self.reader)?)
    }

    fn inline(&self, values: &Node) -> Layer {
        let mut values = values.clone();
        if let Some(variables) = self.variables_in_values() {
            let mut replacer = Replacer::new(variables, &self.reader.secrets);
            replacer.in_tree(&mut values);
            replacer.finish()?;
        }
        Ok(values)
    }
}
