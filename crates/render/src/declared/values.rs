//! The values that a project gives a chart, from all their places.

use std::path::Path;

use rayon::prelude::*;
use windlass_fetch::address;
use windlass_formats::Written;
use windlass_formats::project::{Place, ValuesFile, ValuesFrom};
use windlass_manifest::{Diagnostic, Node};

use super::{Entry, target_path, values_from};
use crate::all;
use crate::io::fence::Fence;
use crate::origin::Origin;
use crate::sources::helm::values::{self, merged};
use crate::transforms::sops::Cleartext;
use crate::transforms::variables::Replacer;

type Layer = Result<Node, Vec<Diagnostic>>;

/// A value that an entry of `valuesFrom` gives for its `targetPath`.
struct Single<'a> {
    reference: &'a Written<ValuesFrom>,
    path: &'a str,
    value: Node,
}

impl Single<'_> {
    fn set_in(&self, values: &mut Node) -> Result<(), Diagnostic> {
        target_path::set(values, self.path, self.value.clone()).ok_or_else(|| {
            self.reference.error("`targetPath` is not a valid path").hint(r"write it as for --set: a.b[0].c\.d")
        })
    }

    fn is_in(&self, values: &Node) -> bool {
        let mut with_it = values.clone();
        self.set_in(&mut with_it).is_ok() && with_it == *values
    }
}

impl Entry<'_> {
    /// Weakest first: files, `valuesFrom`, `values`, and then the target's files and values.
    ///
    /// `chart` is the directory of the unpacked chart, if a file of values lies within that.
    pub(super) fn values(&self, chart: Option<&Path>) -> Layer {
        let files = |names: &[String]| names.par_iter().map(|name| self.values_file(name)).collect::<Vec<_>>();
        let imported = &self.source.imported;
        let mut weakest = files(&self.source.values_files);
        weakest.extend(imported.values_files.iter().map(|file| self.with_file(merged([]), file, chart)));
        let mut own = self.with_given(all(weakest).map(merged));
        for file in &imported.strongest_files {
            own = own.and_then(|values| self.with_file(values, file, chart));
        }
        let of_target = files(self.app.values_files).into_iter().chain(self.app.values.map(|it| self.inline(it)));
        all([own].into_iter().chain(of_target)).map(merged)
    }

    /// Lays `valuesFrom` and `values` over the values of the files.
    ///
    /// As in Flux, a `targetPath` wins over `values`, and yields to a later entry of `valuesFrom`.
    fn with_given(&self, of_files: Layer) -> Layer {
        let (mut values, mut problems) = match of_files {
            Ok(values) => (values, Vec::new()),
            Err(problems) => (merged([]), problems),
        };
        let mut singles = Vec::new();
        for reference in &self.source.values_from {
            problems.extend(self.add_values_from(reference, &mut values, &mut singles).err());
        }
        singles.retain(|single| single.is_in(&values));
        match self.source.values.as_ref().map(|inline| self.inline(&inline.node)) {
            Some(Ok(inline)) => values = merged([values, inline]),
            Some(Err(found)) => problems.extend(found),
            None => {}
        }
        problems.extend(singles.iter().filter_map(|single| single.set_in(&mut values).err()));
        if problems.is_empty() { Ok(values) } else { Err(problems) }
    }

    fn add_values_from<'a>(
        &self,
        reference: &'a Written<ValuesFrom>,
        values: &mut Node,
        singles: &mut Vec<Single<'a>>,
    ) -> Result<(), Diagnostic> {
        let Some(text) = values_from::text(reference, &self.options.destination, &self.reader)? else { return Ok(()) };
        match reference.target_path.as_deref().filter(|path| !path.is_empty()) {
            Some(path) => {
                let value = values_from::noted(reference, target_path::value(&text), &self.reader);
                let single = Single { reference, path, value };
                single.set_in(values)?;
                singles.push(single);
            }
            None => *values = merged([values.clone(), values_from::parse(reference, &text, &self.reader)?]),
        }
        Ok(())
    }

    fn with_file(&self, mut values: Node, file: &ValuesFile, chart: Option<&Path>) -> Layer {
        let Some(text) = self.imported_text(file, chart)? else { return Ok(values) };
        let Some(path) = &file.target_path else { return Ok(merged([values, values::parse(&text, &self.reader)?])) };
        let invalid = || Diagnostic::error(format!("`{}` is not a valid path of a value", path.escape_debug()));
        target_path::set(&mut values, path, text.text.as_str().into()).ok_or_else(invalid)?;
        Ok(values)
    }

    /// Reads a file that an included document names. It gives nothing if the file is missing, and may be.
    fn imported_text(&self, file: &ValuesFile, chart: Option<&Path>) -> Result<Option<Cleartext>, Diagnostic> {
        let (root, reader) = match (Origin::at(&file.place), chart.filter(|_| file.place == Place::Chart)) {
            (Some(origin), _) => {
                let (root, fence) = self.project.fetch(origin, self.app.base)?;
                (root, self.project.within(fence))
            }
            (None, Some(chart)) => {
                let prefix = format!("{}/", address::shown(self.source.chart.as_deref().unwrap_or("chart")));
                (chart.to_owned(), self.project.within(Fence::around(chart, &prefix)?))
            }
            // The chart has been passed over, and counts as read with all its files.
            (None, None) if file.place == Place::Chart && self.reader.is_scouting => return Ok(None),
            (None, None) => (self.app.base.to_owned(), self.project.clone()),
        };
        let path = root.join(&file.path);
        reader.fence.check(&path)?;
        if file.is_optional && !path.exists() { Ok(None) } else { reader.text(&path).map(Some) }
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
