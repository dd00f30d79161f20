//! `helm install` and `helm upgrade` as dry runs, which render a chart as a release would see the cluster.
//!
//! helm gets its releases from memory, where a stand-in has the revision before the wanted one. With that driver it
//! only renders: it neither validates the objects nor asks who owns them.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use windlass_formats::rendering::Stage;
use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, Node, from_json};

use super::output;
use super::program::{Call, Helm, no_scratch, scratch};
use super::template::Template;
use crate::options::{Answers, Cluster, Scene};

/// The name that `helm template` gives a release that has none.
pub(super) const DEFAULT_RELEASE: &str = "release-name";
/// The variables by which helm would reach another cluster, or act as somebody else.
const CLUSTER_VARIABLES: [&str; 9] = [
    "HELM_KUBECONTEXT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBETOKEN",
    "HELM_KUBEASUSER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBECAFILE",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_NAMESPACE",
];

/// What one run of helm has given.
#[derive(Default)]
pub(super) struct Output {
    pub documents: Vec<String>,
    pub notes: String,
    pub warnings: Vec<Diagnostic>,
}

impl Output {
    /// The documents, and after them one that holds the notes.
    pub fn parsed(&self, template: &Template<'_>) -> Result<Vec<Node>, Diagnostic> {
        let mut documents = output::documents(&self.documents.concat(), template.shown(), Dialect::Kubectl)?;
        documents.push(json!({"notes": self.notes}).into());
        Ok(documents)
    }
}

#[derive(Deserialize)]
struct Release {
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<Hook>>,
    info: Info,
}

#[derive(Deserialize)]
struct Hook {
    path: String,
    manifest: String,
    events: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Info {
    #[serde(default)]
    notes: String,
}

/// One run of helm for a chart that goes to a cluster.
pub(super) struct Attempt<'a> {
    pub helm: &'a Helm,
    pub template: &'a Template<'a>,
    pub cluster: &'a Cluster,
    pub stage: Stage,
    /// What the relay shows. Without one, the chart sees no cluster.
    pub scene: Option<Scene>,
    /// The run is to see another date, so that a time stamp of any precision comes out differently.
    pub shifts_clock: bool,
}

impl Attempt<'_> {
    /// Returns the output, and what the chart has looked up even if it has failed.
    pub fn run(self) -> (Result<Output, Diagnostic>, Answers) {
        let mut answers = Answers::new();
        (self.run_noting(&mut answers), answers)
    }

    fn run_noting(&self, answers: &mut Answers) -> Result<Output, Diagnostic> {
        let scratch = scratch()?;
        let write = |name: &str, content: &[u8]| {
            let file = scratch.path().join(name);
            private_file(&file, content).map(|()| file).map_err(no_scratch)
        };
        let mut call = if self.scene.is_some() {
            self.call()?
        } else {
            Template { include_crds: false, ..self.template.clone() }.offline_call()?
        };
        if self.shifts_clock {
            call.env("TZ", write("zone", &distant_zone())?);
        }
        let Some(scene) = self.scene.clone() else {
            let (printed, warnings) = self.helm.run_quietly(call, "render the chart")?;
            return Ok(Output {
                documents: output::pieces(&printed).map(String::from).collect(),
                warnings,
                ..Output::default()
            });
        };

        let serving = self.cluster.relay.serve(scene)?;
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "relay",
            "clusters": [{"name": "relay", "cluster": {"server": serving.url()}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}]});
        call.env("KUBECONFIG", write("config", config.to_string().as_bytes())?);
        call.env("HELM_MEMORY_DRIVER_DATA", write("releases", self.stand_in().as_bytes())?);
        // A directory that cannot be made keeps helm from caching discovery, which costs more than it saves.
        call.env("KUBECACHEDIR", scratch.path().join("config/cache"));
        let outcome = self.helm.run_quietly(call, "render the chart");
        *answers = serving.answers();
        let (printed, warnings) = outcome?;
        let release: Release = from_json(printed.as_bytes())
            .map_err(|_| Diagnostic::error("helm has printed no release").hint("use Helm 3.13 or later"))?;
        Ok(Output { documents: self.documents(&release), notes: release.info.notes, warnings })
    }

    fn namespace(&self) -> &str {
        self.template.namespace.unwrap_or(&self.cluster.default_namespace)
    }

    fn call(&self) -> Result<Call, Diagnostic> {
        let template = self.template;
        let mut call = template.call(if self.stage.is_upgrade { "upgrade" } else { "install" });
        call.option("--dry-run", ["server"]).option("--output", ["json"]).switch("--skip-crds", true);
        call.option("--namespace", [self.namespace()]);
        let is_named_by_template = template.name_template.is_some() && template.release.is_none();
        call.option("--name-template", template.name_template);
        for name in CLUSTER_VARIABLES {
            call.without_env(name);
        }
        // The relay needs no protection from discovery's many requests.
        call.env("HELM_DRIVER", "memory").env("HELM_BURST_LIMIT", "100000").env("HELM_QPS", "100000");
        let release = (!is_named_by_template).then(|| Path::new(template.release.unwrap_or(DEFAULT_RELEASE)));
        call.operands(release.into_iter().chain([&*template.absolute_chart()?]));
        Ok(call)
    }

    fn stand_in(&self) -> String {
        let release = json!({"name": self.template.release.unwrap_or(DEFAULT_RELEASE), "namespace": self.namespace(),
            "version": self.stage.revision.saturating_sub(1), "info": {"status": "deployed"},
            "chart": {"metadata": {"name": "stand-in"}}});
        json!(Vec::from_iter(self.stage.is_upgrade.then_some(release))).to_string()
    }

    fn documents(&self, release: &Release) -> Vec<String> {
        let is_wanted = |hook: &&Hook| {
            let is_test = hook.events.iter().flatten().any(|event| event == "test");
            !(self.template.no_hooks || (is_test && self.template.skip_tests))
        };
        let hooks =
            release.hooks.iter().flatten().filter(is_wanted).map(|hook| output::piece(&hook.path, &hook.manifest));
        output::pieces(&release.manifest).map(String::from).chain(hooks).collect()
    }
}

/// helm warns of a kubeconfig that others may read.
fn private_file(path: &Path, content: &[u8]) -> std::io::Result<()> {
    fs::write(path, content)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}

/// The file of a time zone, in the format of RFC 8536, in which it is another day and another minute than here.
fn distant_zone() -> Vec<u8> {
    const ALMOST_A_DAY: i32 = 24 * 3600 - 60;
    // Before noon in Greenwich it is not yet tomorrow in any real zone but a few, and after noon no longer yesterday.
    let is_morning = Timestamp::now().as_second() % (24 * 3600) < 12 * 3600;
    let offset = if is_morning { ALMOST_A_DAY } else { -ALMOST_A_DAY };
    let counts = [0, 0, 0, 0, 1, 4].map(i32::to_be_bytes);
    [&b"TZif"[..], &[0; 16], counts.as_flattened(), &offset.to_be_bytes(), b"\0\0FAR\0"].concat()
}
