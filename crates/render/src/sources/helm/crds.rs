//! The files of a chart's `crds/`. A release does not list them, and the chart must see their APIs when it is rendered.

use std::fs;

use windlass_manifest::Diagnostic;

use super::chart::{Chart, is_crd_file, is_setting};
use super::output;
use super::program::{Helm, no_scratch, scratch};
use super::template::Template;

impl Helm {
    /// The files that are in use, each as helm names it and by its path in the chart.
    ///
    /// Values decide which subcharts count. So helm is asked, about a copy without templates in which each of those
    /// files holds its own path.
    pub(super) fn crd_files(
        &self,
        chart: &Chart,
        template: &Template<'_>,
    ) -> Result<Vec<(String, String)>, Diagnostic> {
        if !template.include_crds || !chart.files.keys().any(|path| is_crd_file(path)) {
            return Ok(Vec::new());
        }
        let scratch = scratch()?;
        for (path, bytes) in &chart.files {
            let marker = format!("# {path}");
            let content = match is_crd_file(path) {
                true => marker.as_bytes(),
                false if is_setting(path) => bytes,
                false => continue,
            };
            let file = scratch.path().join(path);
            file.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(file, content))
                .map_err(no_scratch)?;
        }
        let cluster_version = self.cluster.as_ref().map(|cluster| cluster.kube_version.as_str());
        let kube_version = template.kube_version.or(cluster_version).filter(|version| !version.is_empty());
        let copy = Template { chart: scratch.path().into(), kube_version, ..template.clone() };
        let (printed, _) = self.run_quietly(copy.offline_call()?, "render the chart")?;
        let file_of = |piece: &str| {
            let (source, marker) = output::source_and_body(piece);
            Some((source.to_owned(), marker.trim_end().strip_prefix("# ")?.to_owned()))
        };
        Ok(output::pieces(&printed).filter_map(file_of).collect())
    }
}

/// The files as helm prints them.
pub(super) fn text(chart: &Chart, files: &[(String, String)]) -> Result<String, Diagnostic> {
    let mut text = String::new();
    for (source, path) in files {
        let bytes = chart.files.get(path).cloned().unwrap_or_default();
        text += &output::piece(
            source,
            &crate::io::files::decode(bytes).map_err(|problem| problem.note(format!("in {source}")))?,
        );
    }
    Ok(text)
}
