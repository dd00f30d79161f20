//! One release of a helmfile as an app.

use std::path::Path;
use std::time::Duration;

use windlass_formats::Written;
use windlass_formats::project::{Place, Source, ValuesFile};
use windlass_manifest::{Diagnostic, FieldPath, Node, Position, Value};
use windlass_render::{Kind, files, kind_of, merged_values};

use super::state::{self, Assignment, Flags, State};
use crate::nodes::{self, given};
use crate::reader::Reader;
use crate::{App, Document, Tool};

/// The fields that have helmfile change what a chart gives, or run something, with what to do instead.
const UNSUPPORTED: [(&str, &str); 6] = [
    ("hooks", "they run programs; make them hooks of the chart"),
    ("dependencies", "add them to the chart's own"),
    ("transformers", "use strategicMergePatches or jsonPatches"),
    ("forceNamespace", "give the chart's objects their namespace"),
    ("keyring", "the provenance of charts is not checked"),
    ("env", "write the values under `set`"),
];

/// The flags of helm that change neither what is deployed nor where, and `--no-hooks`, which is honoured.
const HARMLESS_FLAGS: &str = "--no-hooks --debug --create-namespace --history-max --cleanup-on-fail --take-ownership --hide-notes --burst-limit --qps";

pub struct Release<'a> {
    pub reader: &'a Reader<'a>,
    pub environment: &'a str,
    pub state: &'a State,
    pub written: &'a Written<state::Release>,
}

impl Release<'_> {
    pub fn is_installed(&self) -> bool {
        let values = self.state.renderedvalues.as_ref().map(|values| &values.node);
        let path: Vec<&str> = self.written.condition.split('.').collect();
        let holds = || values.and_then(|values| values.at(&path)?.as_bool()) == Some(true);
        self.written.installed != Some(false) && (self.written.condition.is_empty() || holds())
    }

    /// A need is `[[CONTEXT/]NAMESPACE/]NAME`, and helmfile has filled in what it leaves to the release that needs.
    pub fn is_named_by(&self, need: &str) -> bool {
        let mut parts = need.rsplitn(3, '/');
        let (name, namespace, context) = (parts.next(), parts.next().unwrap_or_default(), parts.next());
        name == Some(&self.written.name)
            && namespace == self.written.namespace
            && context.unwrap_or_default() == self.written.kube_context
    }

    pub fn app(&self) -> App {
        let state::Release { name, namespace, .. } = &self.written.value;
        let from = Document {
            kind: "Release".into(),
            namespace: namespace.clone(),
            name: name.clone(),
            position: self.position(),
        };
        let mut app = App { base: self.reader.request.base.into(), ..self.reader.app(Tool::Helmfile, name, from) };
        if let Err(problem) = self.fill_in(&mut app) {
            app.problems.push(problem.at(app.from.position));
        }
        app
    }

    /// helmfile gives no lines, so this is the first that names the release, if one does.
    fn position(&self) -> Option<Position> {
        let here = std::env::current_dir().unwrap_or_default();
        let file = self.state.filepath.strip_prefix(&here).unwrap_or(&self.state.filepath);
        let names_it = |line: &str| {
            let rest = line.split_once("name:").map_or("", |(_, rest)| rest);
            rest.split([',', '}', '#'])
                .next()
                .is_some_and(|it| it.trim().trim_matches(['"', '\'']) == self.written.name)
        };
        let text = files::read_text(file).unwrap_or_default();
        let lines = text.lines().zip(1..).skip_while(|(line, _)| !line.starts_with("releases:"));
        let line = lines.filter(|(line, _)| names_it(line)).map(|(_, number)| number).next();
        Some(Position { file: files::name(file), line: line.unwrap_or(0) })
    }

    fn fill_in(&self, app: &mut App) -> Result<(), Diagnostic> {
        let own: Flags = windlass_formats::read_known(&self.written.node, FieldPath::default())?;
        let defaults = &self.state.helm_defaults;
        let flag = |of: fn(&Flags) -> Option<bool>| of(&own).or(of(defaults)).unwrap_or(false);
        self.choose_cluster(&own, app)?;
        for (field, why) in UNSUPPORTED {
            nodes::refuse(&self.written.node, field, why)?;
        }
        if !self.state.hooks.is_empty() {
            return Err(Diagnostic::error("the helmfile's `hooks` are not supported: they run programs"));
        }
        if own.post_renderer.as_ref().or(defaults.post_renderer.as_ref()).is_some_and(|it| !it.is_empty()) {
            return Err(Diagnostic::error("`postRenderer` is not supported: use strategicMergePatches or jsonPatches"));
        }
        if flag(|it| it.verify) {
            return Err(Diagnostic::error("`verify` is not supported: the provenance of charts is not checked"));
        }
        let flags = defaults.args.iter().flat_map(|it| it.split_whitespace()).filter(|it| it.starts_with('-'));
        let mut flags = flags.filter_map(|flag| flag.split('=').next());
        if let Some(flag) = flags.find(|flag| HARMLESS_FLAGS.split(' ').all(|harmless| harmless != *flag)) {
            let problem = Diagnostic::error(format!("`helmDefaults.args` has {flag}, which is not supported"));
            return Err(problem.hint("use the helmfile's own field for it, such as `set` or `kubeContext`"));
        }
        app.behaviour.rollback_on_failure = flag(|it| it.atomic);
        app.behaviour.no_wait = !flag(|it| it.wait) && !flag(|it| it.atomic);
        app.behaviour.no_hooks_on_install = defaults.args.iter().any(|argument| argument == "--no-hooks");
        app.behaviour.no_hooks_on_upgrade = app.behaviour.no_hooks_on_install;
        app.behaviour.timeout = own.timeout.or(defaults.timeout).filter(|it| *it > 0).map(Duration::from_secs);
        let has_secrets = self.state.environments.get(self.environment).is_some_and(|it| !it.secrets.is_empty());
        if let Some(values) = self.state.renderedvalues.as_ref().filter(|_| has_secrets) {
            // helmfile does not say which of the environment's values were encrypted.
            app.secret_values.extend(texts_in(&values.node));
            app.is_decrypted = true;
        }

        let mut source = self.chart()?;
        source.plain_http |= flag(|it| it.plain_http);
        if source.chart.is_some() && source.version.is_none() && flag(|it| it.devel) {
            source.version = Some(">0.0.0-0".into());
        }
        self.add_values(&mut source, app.from.position)?;
        source.kustomize = nodes::any_map(self.patches(app.from.position));
        app.sources = vec![Written::at(source, app.from.position)];
        Ok(())
    }

    fn choose_cluster(&self, own: &Flags, app: &mut App) -> Result<(), Diagnostic> {
        let of_environment = self.state.environments.get(self.environment).map_or("", |it| &it.kube_context);
        let Some(context) = given(&own.kube_context).or(given(of_environment)) else { return Ok(()) };
        if let Some(home) = self.reader.home.filter(|home| home.context() != context) {
            let text = format!("its kubeContext is {context}, and the include is for the context {}", home.context());
            return Err(Diagnostic::error(text).hint("leave out the include's `cluster`, or the kubeContext"));
        }
        let cluster = self.reader.request.clusters.iter().find(|cluster| cluster.context() == context);
        app.cluster = app.cluster.take().or(Some(cluster.map_or(&context, |cluster| &cluster.name.value).clone()));
        app.context = Some(context);
        Ok(())
    }

    fn chart(&self) -> Result<Source, Diagnostic> {
        let state::Release { name, chart, version, kube_version, api_versions, .. } = &self.written.value;
        let source = Source {
            release_name: Some(name.clone()),
            kube_version: given(kube_version).or(given(&self.state.kube_version)),
            api_versions: [&self.state.api_versions[..], api_versions].concat(),
            ..Source::default()
        };
        let version = version.as_ref().and_then(|version| given(&version.0));
        let local = windlass_render::kustomize::clean(&self.state.directory().join(chart));
        let (alias, rest) = chart.split_once('/').unwrap_or_default();
        match self.state.repositories.iter().find(|repository| repository.name == alias) {
            Some(repository) if repository.verify => {
                Err(Diagnostic::error("its repository asks for `verify`, which is not supported"))
            }
            Some(repository) if repository.oci || repository.url.starts_with("oci://") => {
                let url = repository.url.trim_start_matches("oci://").trim_end_matches('/');
                Ok(Source {
                    chart: Some(format!("oci://{url}/{rest}")),
                    version,
                    plain_http: repository.plain_http,
                    ..source
                })
            }
            Some(repository) => {
                Ok(Source { chart: Some(rest.into()), repo: Some(repository.url.clone()), version, ..source })
            }
            None if local.exists() => {
                let has_values =
                    !(self.written.values.is_empty() && self.written.set.is_empty() && self.written.secrets.is_empty());
                if kind_of(&local) != Kind::Chart && has_values {
                    return Err(Diagnostic::error(format!("{chart} is no chart, and so takes no values")));
                }
                Ok(Source { path: Some(self.relative(&local)), ..source })
            }
            None if chart.starts_with(['.', '/']) || chart.contains("::") => Err(Diagnostic::error(format!(
                "its chart {} is neither here nor in a repository",
                windlass_fetch::address::shown(chart)
            ))),
            None => Ok(Source { chart: Some(chart.clone()), version, ..source }),
        }
    }

    /// The path from the project's directory, if the file lies within that.
    fn relative(&self, file: &Path) -> String {
        let base = std::path::absolute(Path::new(".").join(self.reader.request.base)).unwrap_or_default();
        file.strip_prefix(base).unwrap_or(file).to_string_lossy().into_owned()
    }

    fn add_values(&self, source: &mut Source, position: Option<Position>) -> Result<(), Diagnostic> {
        let mut values = merged_values(self.written.values.iter().map(|layer| layer.node.clone()));
        let assigned = self.written.set.iter().chain(&self.written.set_string).filter_map(|it| it.value.as_ref());
        if texts_in(&values)
            .iter()
            .chain(assigned.map(|value| &value.0))
            .any(|text| text.contains("ref+") && text.contains("://"))
        {
            return Err(Diagnostic::error("a value refers to a store of secrets with `ref+`, which is not supported")
                .hint("encrypt it with SOPS in a file under `secrets`, or use helmfile's fetchSecretValue"));
        }
        files::relocate(&mut values, position);
        source.values = nodes::any_map(values);
        let file = |name: &str, target_path| {
            let path = self.relative(&self.state.directory().join(name)).into();
            ValuesFile { place: Place::Base, path, is_optional: false, target_path }
        };
        source.imported.strongest_files =
            self.written.secrets.iter().filter_map(|name| Some(file(name.node.as_str()?, None))).collect();
        for (assignments, flags) in
            [(&self.written.set, &mut source.set), (&self.written.set_string, &mut source.set_string)]
        {
            for assignment in assignments {
                match given(&assignment.file) {
                    Some(name) => source.imported.strongest_files.push(file(&name, Some(assignment.name.clone()))),
                    None => flags.push(flag_of(assignment)),
                }
            }
        }
        Ok(())
    }

    fn patches(&self, position: Option<Position>) -> Node {
        let merges = self.written.node.items_at(&["strategicMergePatches"]).iter().map(nodes::merge_patch);
        let operations = self.written.node.items_at(&["jsonPatches"]).iter().map(nodes::json_patch);
        let mut patches = nodes::map([("patches", Vec::from_iter(merges.chain(operations)).into())]);
        files::relocate(&mut patches, position);
        patches
    }
}

/// helmfile escapes what helm would take for a list or for the next assignment.
fn flag_of(Assignment { name, value, values, .. }: &Assignment) -> String {
    let escaped = |text: &str| text.replace('{', r"\{").replace('}', r"\}").replace(',', r"\,");
    match value {
        None if !values.is_empty() => {
            let items: Vec<_> = values.iter().map(|item| escaped(&item.0)).collect();
            format!("{}={{{}}}", escaped(name), items.join(","))
        }
        _ => format!("{}={}", escaped(name), escaped(value.as_ref().map_or("", |value| &value.0))),
    }
}

fn texts_in(node: &Node) -> Vec<String> {
    match &node.value {
        Value::String(text) => vec![text.to_string()],
        Value::Number(_) => vec![node.to_json()],
        Value::List(items) => items.iter().flat_map(texts_in).collect(),
        Value::Map(map) => map.iter().flat_map(|(_, value)| texts_in(value)).collect(),
        _ => Vec::new(),
    }
}
