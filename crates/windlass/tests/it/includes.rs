//! Projects that include the documents of Flux, Argo CD and helmfile.

mod agent;
mod argocd;
mod clusters;
mod flux;
mod helmfile;
mod pruning;
mod tenants;

use serde_json::Value;

use crate::support::TestApp;

/// The address that the working tree of each test stands for.
pub const URL: &str = "https://git.example.com/fleet";
pub const OWN: &str = "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}";

/// A chart in `chart`, whose one ConfigMap shows the release and all values.
pub const CHART: &str = "=== chart/Chart.yaml\n{apiVersion: v2, name: chart, version: 1.0.0}\n\
    === chart/templates/all.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }} }\n\
    data: {values: {{ toJson .Values | quote }} }\n";

impl TestApp {
    /// Writes each file that follows a line `=== PATH`.
    pub fn files(&self, files: &str) -> &Self {
        for (path, text) in files.split("=== ").skip(1).filter_map(|file| file.split_once('\n')) {
            self.write(path, text);
        }
        self
    }

    /// Writes a project with these fields.
    pub fn including(&self, fields: &str) -> &Self {
        let head = format!("apiVersion: windlass.dev/v1\nkind: Project\nworkingTree: [{{url: '{URL}'}}]");
        self.write("windlass.yaml", &format!("{head}\nmetadata: {{name: $APP}}\n{fields}\n"));
        self
    }

    pub fn apps(&self) -> Vec<Value> {
        self.windlass("apps -o json").run().json().as_array().unwrap().clone()
    }

    /// Each app as `NAME[/TARGET][<AFTER...][ held][ problem]`, in the order in which they run.
    pub fn outline(&self) -> Vec<String> {
        let show = |app: &Value| {
            let target = app["target"].as_str().map(|target| format!("/{target}")).unwrap_or_default();
            let after = app["after"].as_array().unwrap().iter().map(|other| format!("<{}", other.as_str().unwrap()));
            let states = ["held", "problem"].into_iter().filter(|state| app.get(state).is_some());
            let rest: String = after.chain(states.map(|state| format!(" {state}"))).collect();
            format!("{}{target}{rest}", app["name"].as_str().unwrap())
        };
        self.apps().iter().map(show).collect()
    }

    #[track_caller]
    fn has_problem(&self, name: &str, words: &str) {
        let apps = self.apps();
        let has_it = |app: &Value| app["name"] == name && app["problem"].as_str().is_some_and(|it| it.contains(words));
        assert!(apps.iter().any(has_it), "{name} lacks the problem `{words}` in {apps:#?}");
    }

    #[track_caller]
    fn rendered(&self, name: &str) -> Vec<Value> {
        self.windlass(&format!("render -o json --app {name}")).succeeds().json()["items"].as_array().unwrap().clone()
    }

    /// The values that [`CHART`] has been given.
    #[track_caller]
    fn values_of(&self, name: &str) -> Value {
        serde_json::from_str(self.rendered(name)[0]["data"]["values"].as_str().unwrap()).unwrap()
    }

    /// Makes `directory` a repository of its own, or commits what has changed there. Returns its address.
    fn commit_in(&self, directory: &str) -> String {
        for line in ["init -q -b main", "add -A", "commit -q -m change"] {
            self.program("git")
                .args(&format!("-C {directory} -c user.name=t -c user.email=t@example.com {line}"))
                .succeeds();
        }
        format!("file://{}", self.dir().join(directory).display())
    }
}

pub fn config_map(name: &str, value: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: '{name}'\ndata:\n  key: {value}\n")
}

/// A document of Flux in two lines, the first of which is `---`.
pub fn document(kind: &str, name: &str, spec: &str) -> String {
    let group = match kind {
        "Kustomization" => "kustomize",
        "HelmRelease" => "helm",
        "ImagePolicy" => "image",
        _ => "source",
    };
    let (namespace, name) = name.split_once('/').unwrap_or(("$APP", name));
    let metadata = format!("metadata: {{name: '{name}', namespace: {namespace}}}");
    format!("---\n{{apiVersion: {group}.toolkit.fluxcd.io/v1, kind: {kind}, {metadata}, spec: {{{spec}}}}}\n")
}

pub fn kustomization(name: &str, path: &str, more: &str) -> String {
    document("Kustomization", name, &format!("{OWN}, path: '{path}', prune: true, {more}"))
}

/// A HelmRelease of [`CHART`].
pub fn release(name: &str, more: &str) -> String {
    document("HelmRelease", name, &format!("chart: {{spec: {{chart: ./chart, {OWN}}}}}, {more}"))
}

/// The spec of an Application that is synced by itself. `source` has the fields beside the repository.
pub fn application_spec(source: &str, more: &str) -> String {
    let has = |field: &str| more.contains(&format!("{field}:"));
    let destination = if has("destination") { "" } else { "destination: {name: in-cluster, namespace: $APP}," };
    let policy = if has("syncPolicy") { "" } else { "syncPolicy: {automated: {prune: true, selfHeal: true}}," };
    let repository = if source.contains("repoURL") { String::new() } else { format!("repoURL: '{URL}',") };
    format!("{{source: {{{repository} {source}}}, {destination} {policy} {more}}}")
}

/// An Application in two lines, the first of which is `---`. Its name may be followed by `@` and its sync wave.
pub fn application(name: &str, source: &str, more: &str) -> String {
    let (name, wave) = name.split_once('@').unwrap_or((name, "0"));
    let metadata =
        format!("{{name: {name}, namespace: argocd, annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}}}");
    let spec = application_spec(source, more);
    format!("---\n{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {metadata}, spec: {spec}}}\n")
}

/// An ApplicationSet in the older dialect, whose Applications have this name and this spec.
pub fn set(generator: &str, name: &str, spec: &str, more: &str) -> String {
    format!(
        "---\n{{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {{name: all, namespace: argocd}}, \
         spec: {{generators: [{generator}], template: {{metadata: {name}, spec: {spec}}}, {more}}}}}\n"
    )
}

/// A set with one Application for each directory in `services`.
fn set_of_services() -> String {
    let generator = format!("{{git: {{repoURL: '{URL}', revision: HEAD, directories: [{{path: 'services/*'}}]}}}}");
    set(&generator, "{name: '{{path.basename}}'}", &application_spec("path: '{{path}}'", ""), "")
}
