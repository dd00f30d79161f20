//! Renders a chart for a cluster, once for each input: a stored rendering is used for as long as its key holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use windlass_formats::rendering::{Piece, Rendering, Stage};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Object, Value, decode_data};

use super::chart::{Chart, Needs};
use super::dry_run::{Attempt, DEFAULT_RELEASE, Output};
use super::program::Helm;
use super::template::Template;
use super::{crds, disguise, output};
use crate::io::secrets::Secrets;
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
        let namespace = template.namespace.unwrap_or(&cluster.default_namespace);
        let key = hex::encode(
            Sha256::new().chain_update(chart.digest).chain_update(namespace).chain_update(&settings).finalize(),
        );
        let rendering = self.renderings.get(key.clone(), || {
            let used = match cluster.stored.iter().find(|stored| stored.key == key) {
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
        let attempt = |answers: Answers, shifts_clock| {
            let scene = sees_cluster.then(|| Scene { answers, ..scene.clone() });
            Attempt { helm: self, template, cluster, stage, scene, shifts_clock }.run()
        };

        let (first, answers) = attempt(Answers::new(), false);
        let ended = Instant::now();
        let found = secrets_of(answers.values().flatten());
        let hiding = |problem: Diagnostic| {
            let mut problems = [problem];
            found.hide_in(&mut problems);
            let [problem] = problems;
            problem
        };
        let Output { documents, notes, warnings } = first.map_err(hiding)?;
        warnings.into_iter().for_each(|warning| self.warn(hiding(warning)));
        let parsed = output::documents(&documents.concat(), template.shown(), Dialect::Kubectl);
        let parsed = parsed.map_err(hiding)?;
        let namespace = template.namespace.unwrap_or(&cluster.default_namespace);

        let disguised = disguise::disguised(&answers, &parsed, namespace);
        let copied = disguised.as_ref().map(|disguised| disguise::copied(&answers, disguised)).unwrap_or_default();
        let (repeated, disguised) = std::thread::scope(|scope| {
            // A chart that refuses the disguise is taken to copy nothing.
            let disguised = disguised.map(|answers| scope.spawn(|| attempt(answers, false).0.ok()));
            if needs.clock {
                sleep(Duration::from_secs(1).saturating_sub(ended.elapsed()));
            }
            let repeated = (needs.chance || needs.clock).then(|| attempt(answers.clone(), needs.clock).0);
            (repeated.transpose(), disguised.and_then(|running| running.join().ok()?))
        });

        let others =
            answers.values().flatten().filter(|live| disguise::own_manifest(live, &parsed, namespace).is_none());
        let others = secrets_of(others);
        let rendering = Rendering {
            key,
            release: release.into(),
            stage,
            kube_version: (sees_cluster && template.kube_version.is_none()).then(|| cluster.kube_version.clone()),
            apis: needs.apis.iter().filter(|_| sees_cluster).map(|name| (name.clone(), false)).collect(),
            lookups: Vec::new(),
            crds,
            repeated: repeated.map_err(hiding)?.and_then(|other| pieces(other, &documents)),
            disguised: disguised.and_then(|other| pieces(other, &documents)),
            secret_values: landed(&others, &parsed, &notes),
            has_read_secrets: !found.is_empty(),
            passwords: passwords(&needs, chart, template, &others),
            copied,
            notes: without_passwords(notes, template, &parsed),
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

/// The values of the Secrets among `objects`, with their lines and the leaves of those that are documents.
fn secrets_of<'a>(objects: impl Iterator<Item = &'a Object>) -> Secrets {
    let secrets = Secrets::default();
    let is_searched = |it: &&Object| it.is("", "Secret") && it.str_at(&["type"]) != Some("helm.sh/release.v1");
    for (_, value) in objects.filter(is_searched).flat_map(|secret| secret.entries_at(&["data"])) {
        let encoded = value.as_str().unwrap_or_default();
        match decode_data(encoded).map(String::from_utf8) {
            Some(Ok(text)) => {
                secrets.add_with_contents(&text);
                // Every block of PEM has the same frame.
                let parts = text.lines().filter(|line| !line.starts_with("-----"));
                parts
                    .flat_map(|line| [line, line.split_once('=').unwrap_or_default().1])
                    .for_each(|part| secrets.add(part.trim()));
            }
            _ => secrets.add(encoded),
        }
    }
    secrets
}

/// Those of `secrets` that stand in the notes or in a document, as they are or in base64.
fn landed(secrets: &Secrets, documents: &[Node], notes: &str) -> BTreeSet<String> {
    if secrets.is_empty() {
        return BTreeSet::new();
    }
    let mut texts = vec![notes.to_owned()];
    for document in documents {
        visit_scalars(document, "", &mut |_, text| texts.push(text.into()));
    }
    let words = texts.iter().flat_map(|text| text.split(|c: char| !(c.is_ascii_alphanumeric() || "+/=".contains(c))));
    let decoded: Vec<_> = words.filter_map(|word| String::from_utf8(decode_data(word)?).ok()).collect();
    let all = [texts, decoded].concat().join("\n");
    // Whatever a chart escapes, it leaves the runs of letters and digits.
    let stands_in = |secret: &str| {
        let longest = secret.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len()).unwrap_or_default();
        all.contains(secret) || (!secret.contains('\n') && longest.len() >= 8 && all.contains(longest))
    };
    secrets.matching(|secret| secret.len() >= 4 && stands_in(secret)).into_iter().collect()
}

/// Whether a key of the values is named like a password.
fn is_telling(key: &str) -> bool {
    ["pass", "pw", "secret", "token"].iter().any(|word| key.to_lowercase().contains(word))
}

/// The values that the chart is given, each with its key.
fn given(template: &Template<'_>) -> Vec<(String, String)> {
    let mut given = template.assignments();
    visit_scalars(&template.values, "", &mut |key, text| given.push((key.into(), text.into())));
    given
}

/// Masks the given passwords that the chart has put within the values of its Secrets. A plan knows only whole values.
fn without_passwords(notes: String, template: &Template<'_>, documents: &[Node]) -> String {
    let passwords = Secrets::default();
    for (_, text) in given(template).iter().filter(|(key, text)| is_telling(key) && notes.contains(text)) {
        passwords.add(text);
    }
    let secrets = documents.iter().filter(|document| document.str_at(&["kind"]) == Some("Secret"));
    let data = Vec::from_iter(secrets.flat_map(|it| [it.get("data"), it.get("stringData")]).flatten().cloned());
    landed(&passwords, &data, "").iter().rev().fold(notes, |notes, password| notes.replace(password, "***"))
}

/// What a salted hash may cover: first what is named like a password, and then all else that the chart was given.
fn passwords(needs: &Needs, chart: &Chart, template: &Template<'_>, looked_up: &Secrets) -> Vec<String> {
    let Some(quoted) = &needs.hashing else { return Vec::new() };
    let given = given(template);
    let (mut likely, others): (Vec<_>, Vec<_>) = given.into_iter().partition(|(key, _)| is_telling(key));
    let defaults = String::from_utf8_lossy(chart.files.get("values.yaml").map_or(&[], Vec::as_slice));
    for document in yaml::parse(&defaults, FileName::new("values.yaml"), Dialect::Settings).unwrap_or_default() {
        visit_scalars(&document, "", &mut |key, text| {
            likely.extend(is_telling(key).then(|| (key.into(), text.into())))
        });
    }
    let [likely, others] = [likely, others].map(|pairs| pairs.into_iter().map(|(_, text)| text));
    likely.chain(looked_up.all()).chain(quoted.clone()).chain(others).filter(|text| !text.is_empty()).collect()
}

/// Visits each text and number, with the key that it stands under.
fn visit_scalars(node: &Node, key: &str, visit: &mut dyn FnMut(&str, &str)) {
    match &node.value {
        Value::String(text) => visit(key, text),
        Value::Number(_) => visit(key, &node.to_json()),
        Value::List(items) => items.iter().for_each(|item| visit_scalars(item, key, visit)),
        Value::Map(map) => map.iter().for_each(|(key, value)| visit_scalars(value, key, visit)),
        Value::Null | Value::Bool(_) => {}
    }
}
