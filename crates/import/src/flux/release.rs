//! One HelmRelease as an app.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use windlass_formats::Written;
use windlass_formats::project::{IgnoreDifferences, ReadAs, Source, ValuesFrom, field_pattern};
use windlass_formats::values::{AnyMap, DnsLabel};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Object, ObjectId};

use super::chart::Chart;
use super::source::Reference;
use super::{Flux, Lockdown, duration, identity_of, lockdown, overlay};
use crate::nodes::{self, given};
use crate::pool::Given;
use crate::walk::{Around, Visit};
use crate::{App, Behaviour, Hold, Problems};

const FIELDS: &str = "chart chartRef releaseName targetNamespace storageNamespace values valuesFrom postRenderers \
    commonMetadata dependsOn timeout suspend install upgrade rollback uninstall driftDetection test interval maxHistory \
    persistentClient serviceAccountName kubeConfig healthCheckExprs waitStrategy postRenderStrategy";
/// The charts that install Flux. With them it would go on syncing beside Windlass.
const FLUX_CHARTS: [&str; 4] = ["flux-operator", "flux-instance", "flux2", "flux2-sync"];
/// The longest name that Helm takes for a release.
const LONGEST_RELEASE_NAME: usize = 53;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    chart: Option<Template>,
    chart_ref: Option<Written<Reference>>,
    release_name: String,
    target_namespace: String,
    common_metadata: overlay::CommonMetadata,
    values: Option<Written<AnyMap>>,
    values_from: Vec<Written<ValuesFrom>>,
    timeout: Option<Written<String>>,
    /// It is read before the rest, and is here only so that a value of another type is refused.
    #[serde(rename = "suspend")]
    _suspend: bool,
    install: Action,
    upgrade: Action,
    drift_detection: DriftDetection,
    service_account_name: String,
    health_check_exprs: Vec<Written<windlass_formats::project::HealthEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: Chart,
}

/// The settings for an install or for an upgrade.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Action {
    crds: String,
    #[serde(rename = "skipCRDs")]
    skip_crds: bool,
    disable_wait: bool,
    disable_hooks: bool,
    disable_schema_validation: bool,
    #[serde(rename = "disableOpenAPIValidation")]
    disable_validation: bool,
    timeout: Option<Written<String>>,
    remediation: Remediation,
    strategy: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Remediation {
    retries: i64,
    remediate_last_failure: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DriftDetection {
    mode: String,
    ignore: Vec<Written<DriftRule>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DriftRule {
    paths: Vec<Written<String>>,
}

impl Flux<'_> {
    pub(super) fn release(
        &self,
        document: &Object,
        around: &Around<Lockdown>,
        visit: &mut Visit<()>,
    ) -> Result<(), Problems> {
        let spec: Written<Spec> = nodes::spec(document)?;
        let app = &mut visit.app;
        app.warnings = nodes::unknown_fields(document, &["spec"], FIELDS);
        app.service_account = identity_of(document, &spec.service_account_name, around.setup)?;
        app.behaviour = spec.behaviour()?;
        app.health = spec.health_check_exprs.clone();
        spec.drift_detection.add_to(app);

        let mut source = match (&spec.chart, &spec.chart_ref) {
            (Some(template), None) => self.chart_by_template(document, &template.spec, around, app)?,
            (None, Some(reference)) => self.chart_by_reference(document, reference, around, app)?,
            _ => return Err(spec.error("a HelmRelease needs exactly one of `chart` and `chartRef`").into()),
        };
        let is_flux = installs_flux(&source);
        if is_flux {
            app.hold = Some(Hold::Suspended("it installs Flux".into()));
        }
        source.imported.skips_schema = spec.install.disable_schema_validation || spec.upgrade.disable_schema_validation;
        source.imported.read_as = Some(ReadAs::Chart);
        source.imported.post_renderers = post_renderers(&spec.node);
        spec.common_metadata.apply_to(&mut source);
        source.release_name = Some(spec.release_name(document.name()));
        source.skip_crds = (spec.install.crds == "Skip" || spec.install.skip_crds) && spec.upgrade_skips_crds();
        source.values = spec.values.clone();
        source.values_from = spec.values_from.clone();
        for from in &mut source.values_from {
            nodes::refuse(&from.node, "literal", "put the value in quotes within its key")?;
            from.value.namespace = Some(DnsLabel(document.namespace().into()));
            let id = ObjectId::new("", from.kind.name(), document.namespace(), &from.name);
            self.rendered_setting(&id, around.pool, app)?;
        }
        if is_flux {
            let object = lockdown::instance_of(document, &values_of(&source, app));
            visit.referable.push(Given { object, grants: app.grants.clone(), ..Given::default() });
        }
        let may_hold_documents = source.path.is_some() && source.oci.is_none();
        app.sources = vec![Written::at(source, document.position)];
        if may_hold_documents { self.look_into_chart(around, visit) } else { Ok(()) }
    }

    /// Finds the documents that a chart in git gives. Charts of repositories and registries are fetched only to plan.
    fn look_into_chart(&self, around: &Around<Lockdown>, visit: &mut Visit<()>) -> Result<(), Problems> {
        // Most charts give none, and that can be told without the values which only the cluster has.
        let mut probe = visit.app.clone();
        for from in probe.sources.iter_mut().flat_map(|source| &mut source.value.values_from) {
            from.value.optional = true;
        }
        if self.reader.look(&probe).is_ok_and(|sight| sight.is_partial) {
            return Ok(());
        }
        let mut whole = visit.app.clone();
        for from in visit.app.sources.iter().flat_map(|source| &source.values_from) {
            let id = ObjectId::new("", from.kind.name(), &visit.app.from.namespace, &from.name);
            if around.pool.get(&id).is_none() {
                whole.settings.extend(self.reader.read_live(&id).map_err(|problem| problem.at(from.position()))?);
            }
        }
        let sight = self.reader.look(&whole)?;
        self.take_apart(&sight, visit, |_| {});
        // With a cluster to look at, the chart may give more.
        visit.app.is_empty = false;
        Ok(())
    }
}

impl Spec {
    fn behaviour(&self) -> Result<Behaviour, Diagnostic> {
        let Self { install, upgrade, .. } = self;
        let timeouts = [&install.timeout, &upgrade.timeout].map(|own| own.as_ref().or(self.timeout.as_ref()));
        let timeouts: Vec<_> = timeouts.into_iter().flatten().map(duration).collect::<Result<_, _>>()?;
        let Remediation { retries, remediate_last_failure } = upgrade.remediation;
        Ok(Behaviour {
            no_wait: install.disable_wait || upgrade.disable_wait,
            no_validate: install.disable_validation || upgrade.disable_validation,
            no_hooks_on_install: install.disable_hooks,
            no_hooks_on_upgrade: upgrade.disable_hooks,
            keeps_crds_on_upgrade: upgrade.crds != "CreateReplace",
            leaves_drift: self.drift_detection.mode != "enabled",
            rollback_on_failure: remediate_last_failure.unwrap_or(retries != 0)
                && upgrade.strategy.name != "RetryOnFailure",
            timeout: timeouts.into_iter().max(),
            ..Behaviour::default()
        })
    }

    fn upgrade_skips_crds(&self) -> bool {
        matches!(self.upgrade.crds.as_str(), "" | "Skip")
    }

    /// The target namespace comes first in it, and a name that is too long for Helm ends in a digest.
    fn release_name(&self, document: &str) -> String {
        let prefixed = given(&self.target_namespace).map(|namespace| format!("{namespace}-{document}"));
        let name = given(&self.release_name).or(prefixed).unwrap_or_else(|| document.into());
        match name.get(..40).filter(|_| name.len() > LONGEST_RELEASE_NAME) {
            Some(start) => format!("{start}-{}", hex::encode(&Sha256::digest(&name)[..6])),
            None => name,
        }
    }
}

impl DriftDetection {
    /// A rule that `ignoreDifferences` cannot express is honoured by correcting no drift at all.
    fn add_to(&self, app: &mut App) {
        for rule in self.ignore.iter().filter(|_| self.mode == "enabled") {
            let target = nodes::field(&rule.node, "target");
            let is_plain = |value: &Node| value.as_str().is_some_and(|it| !it.contains(|c| "*+?|[(\\^$".contains(c)));
            let selects_plainly =
                target.entries_at(&[]).all(|(key, value)| !key.ends_with("Selector") && is_plain(value));
            if !selects_plainly || rule.paths.iter().any(|path| field_pattern(path).is_none()) {
                app.behaviour.leaves_drift = true;
                continue;
            }
            let text = |field| target.str_at(&[field]).and_then(given);
            let entry = IgnoreDifferences {
                group: text("group"),
                kind: text("kind"),
                namespace: text("namespace"),
                name: text("name"),
                json_pointers: rule.paths.clone(),
                jq_path_expressions: Vec::new(),
                managed_fields_managers: Vec::new(),
            };
            app.ignore_differences.push(Written::at(entry, rule.position()));
        }
    }
}

fn post_renderers(spec: &Node) -> Vec<Node> {
    let written = spec.items_at(&["postRenderers"]).iter().filter_map(|renderer| renderer.get("kustomize"));
    written.map(overlay::patches_and_images).filter(|it| !nodes::is_blank(it)).collect()
}

/// The values of a release, as far as they are written in it or in a ConfigMap that the project renders.
fn values_of(source: &Source, app: &App) -> Node {
    let texts = app.settings.iter().filter_map(|setting| nodes::text_under(setting, "values.yaml"));
    let layers = texts.flat_map(|text| yaml::parse(&text, FileName::new("values.yaml"), Dialect::Settings)).flatten();
    windlass_render::merged_values(layers.chain(source.values.iter().map(|values| values.node.clone())))
}

fn installs_flux(source: &Source) -> bool {
    let name = source.chart.as_ref().or(source.oci.as_ref().map(|oci| &oci.url));
    name.and_then(|name| name.rsplit('/').next()).is_some_and(|name| FLUX_CHARTS.contains(&name))
}
