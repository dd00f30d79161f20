//! Renders a chart for a cluster, once for each input: a stored rendering is used for as long as its key holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use windlass_formats::rendering::{Piece, Rendering, Stage};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Object};
use windlass_secrets::{is_named_like_a_secret, parts};

use super::chart::{Chart, Needs};
use super::dry_run::{Attempt, DEFAULT_RELEASE, Output};
use super::program::Helm;
use super::secret_inputs::{self, Disguised};
use super::template::Template;
use super::values::visit_scalars;
use super::{crds, disguise, output};
use crate::disguised_runs::{DisguisedRuns, Group, hide_dependent_words};
use crate::io::secrets::hide_in;
use crate::options::{Answers, ChartRendering, Cluster, Scene};

/// Which of a rendering's runs a source is built from.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Run {
    #[default]
    First,
    Repeated,
    Disguised,
}

impl Run {
    pub fn pieces(self, rendering: &Rendering) -> Option<&[Piece]> {
        match self {
            Self::First => None,
            Self::Repeated => rendering.repeated.as_deref(),
            Self::Disguised => rendering.disguised.as_deref(),
        }
    }
}

impl Helm {
    /// The output of the current run of the chart's rendering, with the files of `crds/` before it.
    pub(super) fn rendered_text(&self, template: &Template<'_>, cluster: &Cluster) -> Result<String, Diagnostic> {
        cluster.has_charts.store(true, Ordering::Relaxed);
        let settings = template.settings();
        let read = || Ok(Arc::new(Chart::read(&template.chart, &settings)?));
        let chart = self.charts.get((template.chart.clone(), settings.clone()), read)?;
        self.reader.reads.note(|footprint| footprint.asks_cluster |= chart.may_ask_cluster(&settings));
        let namespace = template.namespace.unwrap_or(&cluster.default_namespace);
        let key = hex::encode(
            Sha256::new().chain_update(chart.digest).chain_update(namespace).chain_update(&settings).finalize(),
        );
        let rendering = self.renderings.get(key.clone(), || {
            // Values that have been encrypted since the rendering was stored are yet to be followed.
            let is_followed = |stored: &Rendering| {
                stored.has_secret_values || secret_inputs::among_values(template, &self.reader.secrets.all()).is_empty()
            };
            let used = match cluster.stored.iter().find(|stored| stored.key == key && is_followed(stored)) {
                Some(stored) => ChartRendering { rendering: stored.clone(), answers: None },
                None => self.render_anew(key.clone(), &chart, template, cluster)?,
            };
            for value in &used.rendering.secret_values {
                self.reader.secrets.add(value);
            }
            self.used.lock().push(used.clone());
            Ok(used.rendering)
        })?;

        let mut text = crds::text(&chart, &rendering.crds)?;
        match self.run.lock().pieces(&rendering) {
            None => text.extend(rendering.documents.iter().map(String::as_str)),
            Some(pieces) => text.extend(pieces.iter().filter_map(|piece| match piece {
                Piece::Same(index) => rendering.documents.get(*index).map(String::as_str),
                Piece::Other(text) => Some(text),
            })),
        }
        Ok(text)
    }

    fn render_anew(
        &self,
        key: String,
        chart: &Chart,
        template: &Template<'_>,
        cluster: &Cluster,
    ) -> Result<ChartRendering, Diagnostic> {
        let release = template.release.unwrap_or(DEFAULT_RELEASE);
        let told = *cluster.stages.get(&key).or(cluster.stages.get(release)).unwrap_or(&cluster.stage);
        // kustomize and Tanka run `helm template`, which knows no release.
        let stage = if template.is_nested { Stage { revision: 1, is_upgrade: false, ..told } } else { told };
        let needs = chart.needs(&template.settings());
        let crds = self.crd_files(chart, template)?;
        let sees_cluster = !(template.is_nested && (stage.nested_offline || !template.api_versions.is_empty()));
        let own_crds = output::documents(&crds::text(chart, &crds)?, template.shown(), Dialect::Kubectl)?;
        let scene = Scene {
            crds: own_crds.into_iter().map(Object).collect(),
            kube_version: template.kube_version.unwrap_or(&cluster.kube_version).into(),
            api_versions: template.api_versions.iter().map(|name| (*name).into()).collect(),
            allows_lookups: !template.is_nested,
            answers: Answers::new(),
        };
        let attempt_with = |helm: &Helm, template: &Template<'_>, answers: Answers, shifts_clock| {
            let scene = sees_cluster.then(|| Scene { answers, ..scene.clone() });
            Attempt { helm, template, cluster, stage, scene, shifts_clock }.run()
        };
        let attempt = |answers, shifts_clock| attempt_with(self, template, answers, shifts_clock);

        let (first, answers) = attempt(Answers::new(), false);
        let ended = Instant::now();
        let found = secret_inputs::of_secrets(answers.values().flatten());
        let given = secret_inputs::among_values(template, &self.reader.secrets.all());
        let in_disguise = |group: &Group| {
            let disguised = Disguised::new(group, template, &answers);
            attempt_with(&self.apart(), &disguised.template(template), disguised.answers.clone(), false).0
        };
        let hiding = |mut problem: Diagnostic| {
            hide_in(&found, std::slice::from_mut(&mut problem));
            problem
        };
        let first = first.map_err(|mut problem| {
            let secret = &given | &found;
            if !secret.is_empty()
                && let Err(other) = in_disguise(&secret.iter().map(String::as_str).collect())
            {
                hide_dependent_words(&mut problem, other, &secret);
            }
            hiding(problem)
        })?;
        let parsed = first.parsed(template).map_err(hiding)?;
        let Output { documents, notes, warnings } = first;
        warnings.into_iter().for_each(|warning| self.warn(hiding(warning)));
        let namespace = template.namespace.unwrap_or(&cluster.default_namespace);

        let is_foreign = |live: &Object| disguise::own_manifest(live, &parsed, namespace).is_none();
        let foreign = secret_inputs::of_secrets(answers.values().flatten().filter(|live| is_foreign(live)));
        let given_passwords = secret_inputs::given_passwords(template, &parsed);
        let secret = BTreeSet::from_iter(given.iter().chain(&found).chain(&given_passwords).cloned());
        let named = &secret_inputs::named_like_passwords(template) | &found;
        let with_secrets_disguised =
            || DisguisedRuns::of(&secret, &named, &parsed, |group| in_disguise(group).ok()?.parsed(template).ok());

        let disguised = disguise::disguised(&answers, &parsed, namespace);
        let copied = disguised.as_ref().map(|disguised| disguise::copied(&answers, disguised)).unwrap_or_default();
        let (repeated, disguised, runs) = std::thread::scope(|scope| {
            // A chart that refuses the disguise is taken to copy nothing.
            let disguised = disguised.map(|answers| scope.spawn(|| attempt(answers, false).0.ok()));
            let runs = scope.spawn(with_secrets_disguised);
            if needs.clock {
                sleep(Duration::from_secs(1).saturating_sub(ended.elapsed()));
            }
            let repeated = (needs.chance || needs.clock).then(|| attempt(answers.clone(), needs.clock).0);
            let disguised = disguised.and_then(|running| running.join().ok()?);
            (repeated.transpose(), disguised, runs.join().unwrap_or_default())
        });
        let repeated = repeated.map_err(hiding)?;

        let mut secret_values = BTreeSet::new();
        if !secret.is_empty() {
            secret_values = secret_inputs::landed(&foreign, &secret_inputs::text_of(&parsed));
            let again = repeated.as_ref().and_then(|output| output.parsed(template).ok()).unwrap_or_default();
            secret_values.extend(runs.dependents(&(&given | &secret_values), &parsed, &again));
        }
        let rendering = Rendering {
            key,
            release: release.into(),
            stage,
            kube_version: (sees_cluster && template.kube_version.is_none()).then(|| cluster.kube_version.clone()),
            apis: needs.apis.iter().filter(|_| sees_cluster).map(|name| (name.clone(), false)).collect(),
            lookups: Vec::new(),
            crds,
            repeated: repeated.and_then(|other| pieces(other, &documents)),
            disguised: disguised.and_then(|other| pieces(other, &documents)),
            secret_values,
            has_secret_values: !given.is_empty(),
            has_read_secrets: !found.is_empty(),
            passwords: passwords(&needs, chart, template, &foreign),
            copied,
            notes: secret_inputs::without_passwords(&notes, &given_passwords),
            documents,
        };
        Ok(ChartRendering { rendering: Arc::new(rendering), answers: Some(answers) })
    }
}

/// Another run's output as it is stored. None if it is the same as the first.
fn pieces(other: Output, first: &[String]) -> Option<Vec<Piece>> {
    let piece = |text: String| first.iter().position(|it| *it == text).map_or(Piece::Other(text), Piece::Same);
    (other.documents != first).then(|| other.documents.into_iter().map(piece).collect())
}

/// What a salted hash may cover: first what is named like a password, and then all else that the chart was given.
fn passwords(needs: &Needs, chart: &Chart, template: &Template<'_>, looked_up: &BTreeSet<String>) -> Vec<String> {
    let Some(quoted) = &needs.hashing else { return Vec::new() };
    let given = template.given();
    let (mut likely, others): (Vec<_>, Vec<_>) = given.into_iter().partition(|(key, _)| is_named_like_a_secret(key));
    let defaults = String::from_utf8_lossy(chart.files.get("values.yaml").map_or(&[], Vec::as_slice));
    for document in yaml::parse(&defaults, FileName::new("values.yaml"), Dialect::Settings).unwrap_or_default() {
        visit_scalars(&document, "", &mut |key, text| {
            likely.extend(is_named_like_a_secret(key).then(|| (key.into(), text.into())))
        });
    }
    let [likely, others] = [likely, others].map(|pairs| pairs.into_iter().map(|(_, text)| text));
    let looked_up = looked_up.iter().flat_map(|value| [value.clone()].into_iter().chain(parts(value)));
    likely.chain(looked_up).chain(quoted.clone()).chain(others).filter(|text| !text.is_empty()).collect()
}
