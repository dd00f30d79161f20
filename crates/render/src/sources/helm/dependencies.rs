//! Completes a chart whose `charts/` lacks dependencies, in a copy. `helm dependency build` would write into the
//! user's directory, and want every repository added first.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Node};

use super::chart::Chart;
use super::contents::{list, refuse_schemas_on_disk};
use super::program::{Helm, no_scratch};
use super::{Remote, confine};
use crate::io::files;
use crate::io::reads::Look;
use crate::reader::Reader;

pub(super) struct Completer<'a> {
    pub helm: &'a Helm,
    pub scratch: &'a Path,
    pub plain_http: bool,
}

impl Completer<'_> {
    /// The chart itself if it lacks nothing, else a copy that does not.
    pub fn complete(&self, chart: &Path) -> Result<PathBuf, Diagnostic> {
        confine(chart, &self.helm.reader.fence)?;
        if !chart.is_dir() || missing(chart)?.is_empty() {
            return Ok(chart.to_owned());
        }
        let copy = self.scratch.join("chart");
        self.copy_chart(chart, &copy, &[])?;
        Ok(copy)
    }

    fn copy_chart(&self, chart: &Path, copy: &Path, dependents: &[PathBuf]) -> Result<(), Diagnostic> {
        let real = chart.canonicalize().map_err(|why| files::unreadable(chart, why))?;
        if dependents.contains(&real) {
            return Err(Diagnostic::error("this chart depends on itself").at(files::whole(chart)));
        }
        // The temporary directory may lie within the chart's.
        let scratch = self.scratch.canonicalize().map_err(no_scratch)?;
        copy_tree(chart, copy, &[scratch]).map_err(|why| files::unreadable(chart, why))?;
        let charts = copy.join("charts");
        fs::create_dir_all(&charts).map_err(no_scratch)?;
        let dependents = [dependents, &[real]].concat();
        let locked = dependencies_in(chart, ["Chart.lock", "requirements.lock"])?;
        let add = |(index, dependency): (usize, Node)| {
            let place = charts.join(format!("dependency-{index}"));
            let fetched = match field(&dependency, "repository").strip_prefix("file://") {
                Some(path) => confine(&chart.join(path), &self.helm.reader.fence)
                    .and_then(|()| self.copy_chart(&chart.join(path), &place, &dependents)),
                None => {
                    self.fetch(&dependency, locked_version(&locked, index, &dependency), &place.with_extension("tgz"))
                }
            };
            fetched.map_err(|problem| Diagnostic { position: problem.position.or(dependency.position), ..problem })
        };
        // The failure that is reported is the first in the chart's order, however the fetches interleave.
        missing(chart)?.into_par_iter().map(add).collect::<Vec<_>>().into_iter().collect()
    }

    fn fetch(&self, dependency: &Node, locked: Option<&str>, place: &Path) -> Result<(), Diagnostic> {
        let name = field(dependency, "name");
        let repository = field(dependency, "repository");
        let wanted = match dependency.get("version") {
            Some(version) if version.as_str().is_none() => version.to_json(),
            _ => field(dependency, "version").to_owned(),
        };
        // Asking for both fails if the lock is out of date, rather than deploying a version that is no longer wanted.
        let version = match locked {
            Some(locked) if wanted.is_empty() || wanted == locked => locked.to_owned(),
            Some(locked) => {
                wanted.split("||").map(|range| format!("{range}, ={locked}")).collect::<Vec<_>>().join("||")
            }
            None => wanted,
        };
        let (chart, repo) = match repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
            Some(added) => (format!("{added}/{name}"), None),
            None => (name.to_owned(), Some(repository)),
        };
        let remote = Remote { chart: &chart, repo, version: Some(&version), plain_http: self.plain_http };
        let archive = self.helm.pull(None, remote, self.scratch).map_err(|problem| match locked {
            Some(_) => problem.hint("if Chart.lock is out of date, run `helm dependency update`"),
            None => problem,
        })?;
        fs::rename(archive, place).map_err(no_scratch)
    }
}

/// Notes what rendering a chart would read, and neither fetches nor runs anything. `chart` is `None` for a remote one.
///
/// `values` is the text of all that the chart is given.
pub(crate) fn pass_over(chart: Option<&Path>, values: &str, reader: &Reader) -> Result<(), Diagnostic> {
    // What has not been fetched may ask anything.
    let mut asks_cluster = chart.is_none();
    let mut pending = Vec::from_iter(chart.map(Path::to_owned));
    let mut seen = HashSet::new();
    while let Some(chart) = pending.pop() {
        reader.fence.check(&chart)?;
        reader.fence.note(Look::Whole, &chart);
        if seen.insert(chart.canonicalize().map_err(|why| files::unreadable(&chart, why))?) {
            // Helm would read the file that a schema refers to, and no note would say so.
            refuse_schemas_on_disk(&chart, &list(&chart, &reader.fence)?)?;
            asks_cluster = asks_cluster || Chart::read(&chart, values)?.may_ask_cluster(values);
            for (_, dependency) in missing(&chart)? {
                match field(&dependency, "repository").strip_prefix("file://") {
                    Some(path) => pending.push(chart.join(path)),
                    None => asks_cluster = true,
                }
            }
        }
    }
    reader.reads.note(|footprint| {
        footprint.has_chart = true;
        footprint.asks_cluster |= asks_cluster;
    });
    Ok(())
}

fn field<'a>(dependency: &'a Node, name: &str) -> &'a str {
    dependency.str_at(&[name]).unwrap_or_default()
}

/// A lock lists dependencies in the chart's order, which tells apart two versions of one chart.
fn locked_version<'a>(locked: &'a [Node], index: usize, dependency: &Node) -> Option<&'a str> {
    let entry = locked.get(index).into_iter().chain(locked).find(|it| field(it, "name") == field(dependency, "name"));
    entry?.str_at(&["version"])
}

/// The second name is the one in charts of `apiVersion: v1`.
fn dependencies_in(chart: &Path, names: [&str; 2]) -> Result<Vec<Node>, Diagnostic> {
    let mut dependencies = Vec::new();
    for file in names.map(|name| chart.join(name)).iter().filter(|file| file.is_file()) {
        dependencies.extend_from_slice(files::read_settings(file)?.items_at(&["dependencies"]));
    }
    Ok(dependencies)
}

/// The dependencies that can be fetched and are not there, each with its index among all.
fn missing(chart: &Path) -> Result<Vec<(usize, Node)>, Diagnostic> {
    let present: Vec<PathBuf> =
        chart.join("charts").read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    let is_missing = |(_, dependency): &(usize, Node)| {
        !field(dependency, "repository").is_empty()
            && !present.iter().any(|path| is_chart(path, field(dependency, "name")))
    };
    Ok(dependencies_in(chart, ["Chart.yaml", "requirements.yaml"])?
        .into_iter()
        .enumerate()
        .filter(is_missing)
        .collect())
}

fn is_chart(path: &Path, name: &str) -> bool {
    if path.is_dir() {
        return files::read_settings(&path.join("Chart.yaml")).is_ok_and(|chart| field(&chart, "name") == name);
    }
    let version = path.file_name().and_then(|file| file.to_str()?.strip_suffix(".tgz")?.strip_prefix(name));
    matches!(version.map(str::as_bytes), Some([] | [b'-', b'0'..=b'9', ..] | [b'-', b'v', b'0'..=b'9', ..]))
}

/// Follows links, as helm does, except one back to a directory that is being copied.
fn copy_tree(from: &Path, to: &Path, ancestors: &[PathBuf]) -> io::Result<()> {
    let real = from.canonicalize()?;
    if ancestors.contains(&real) {
        return Ok(());
    }
    let ancestors = [ancestors, &[real]].concat();
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        let from = from.join(&name);
        let to = to.join(&name);
        if from.is_file() {
            fs::copy(from, to)?;
        } else if from.is_dir() && name != ".git" {
            copy_tree(&from, &to, &ancestors)?;
        }
    }
    Ok(())
}
