//! The chart of a HelmRelease as a source.

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::{Oci, Place, Source, ValuesFile};
use windlass_manifest::Object;

use super::source::{Reference, Repository, Verification};
use super::{Flux, Lockdown};
use crate::nodes::{self, given};
use crate::reader::{source_at, within};
use crate::walk::Around;
use crate::{App, Problems};

/// The media type of the layer that holds a chart.
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// The spec of a HelmChart, which a HelmRelease may hold as a template.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    chart: String,
    version: String,
    source_ref: Written<Reference>,
    values_file: String,
    values_files: Vec<String>,
    ignore_missing_values_files: bool,
    verify: Option<Written<Verification>>,
}

impl Flux<'_> {
    pub(super) fn chart_by_reference(
        &self,
        release: &Object,
        reference: &Written<Reference>,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Source, Problems> {
        if reference.kind == "ExternalArtifact" {
            let artifact = self.artifact(release, reference, "", around, app)?;
            return Ok(source_at(&artifact.place, &artifact.path));
        }
        let source = self.source(release, reference, around, app)?;
        match source.kind() {
            "HelmChart" => self.chart_by_template(&source, &nodes::spec::<Chart>(&source)?.value, around, app),
            "OCIRepository" => {
                let spec: Written<Repository> = nodes::spec(&source)?;
                Ok(source_at(&self.in_registry(&source, &spec, around.pool, app)?, ""))
            }
            kind => Err(reference.error(format!("chartRef cannot name a {kind}")).into()),
        }
    }

    /// `owner` is the HelmRelease or the HelmChart.
    pub(super) fn chart_by_template(
        &self,
        owner: &Object,
        chart: &Chart,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Source, Problems> {
        let (mut source, place_of_values) = if chart.source_ref.kind == "HelmRepository" {
            (self.chart_in_repository(owner, chart, around, app)?, Place::Chart)
        } else if let Some(verify) = &chart.verify {
            return Err(verify.error("`verify` is only for a chart in an OCI registry").into());
        } else {
            let artifact = self.artifact(owner, &chart.source_ref, &chart.chart, around, app)?;
            (source_at(&artifact.place, &artifact.path), artifact.place)
        };
        for name in given(&chart.values_file).iter().chain(&chart.values_files) {
            source.imported.drops_default_values = true;
            source.imported.values_files.push(ValuesFile {
                place: place_of_values.clone(),
                path: within(name),
                is_optional: chart.ignore_missing_values_files,
                target_path: None,
            });
        }
        Ok(source)
    }

    fn chart_in_repository(
        &self,
        owner: &Object,
        chart: &Chart,
        around: &Around<Lockdown>,
        app: &mut App,
    ) -> Result<Source, Problems> {
        let repository: Written<Repository> = nodes::spec(&self.source(owner, &chart.source_ref, around, app)?)?;
        let version = given(&chart.version).filter(|version| version != "*");
        if !repository.url.starts_with("oci://") {
            if let Some(verify) = &chart.verify {
                return Err(verify.error("`verify` is only for a chart in an OCI registry").into());
            }
            let repo = Some(repository.url.clone());
            return Ok(Source { chart: Some(chart.chart.clone()), repo, version, ..Source::default() });
        }
        let url = format!("{}/{}", repository.url.trim_end_matches('/'), chart.chart);
        let plain_http = repository.insecure;
        let Some(verify) = &chart.verify else {
            return Ok(Source { chart: Some(url), version, plain_http, ..Source::default() });
        };
        // helm checks no signature of cosign, so the chart is fetched as an artifact.
        let verify = Some(self.keys(owner, verify, around.pool, app)?);
        let semver = version.or(Some("*".into()));
        let oci = Oci { url, semver, layer: Some(CHART_LAYER.into()), verify, ..Oci::default() };
        Ok(source_at(&Place::Oci { oci, plain_http }, ""))
    }
}
