//! From a unit to the manifests that the engine plans: what it reads from clusters, then the render.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use windlass_engine::{Cluster, Connection, RecordSummary, Signature};
use windlass_manifest::{Diagnostic, FieldPath, Map, Node, Object, ObjectId, api_version};
use windlass_plan::mirror::Mirror;
use windlass_plan::{App, ClusterIdentity, KindInfo, Management, Manifests, Original, ProjectContext, defined_by};
use windlass_render::{Cache, Declared, Destination, Options, Past, Rendered, Storage};

use crate::settings::{self, Settings};
use crate::{Clusters, Project, Unit};

type Problems = Vec<Diagnostic>;

/// What the caller says on top of the project.
#[derive(Clone, Default)]
pub struct Overrides {
    pub vars: BTreeMap<String, String>,
    pub images: BTreeMap<String, String>,
    /// For the targets that list none.
    pub storage: Vec<Storage>,
    /// The agent's repository.
    pub agent: Option<String>,
    /// The directory outside which nothing may be read.
    pub confine_to: Option<PathBuf>,
    pub cache: Cache,
}

/// An object outside the app that its manifests or mirrors were made from.
#[derive(Clone)]
pub struct Input {
    pub cluster: Cluster,
    pub id: ObjectId,
    /// None if it did not exist.
    pub signature: Option<Signature>,
}

pub struct Prepared {
    pub cluster: Cluster,
    pub app: App,
    pub manifests: Manifests,
    pub warnings: Vec<Diagnostic>,
    pub record_summary: RecordSummary,
}

#[derive(Clone, Copy)]
pub struct Preparer<'a> {
    pub project: &'a Project,
    pub clusters: &'a Clusters,
    pub overrides: &'a Overrides,
}

/// What a source may know of the app on its cluster. `coming` holds any CRDs that will be there by then.
pub async fn destination(
    (cluster, connection): (&Cluster, Connection),
    (app, helm_release): (&App, Option<&str>),
    coming: impl Iterator<Item = &Object>,
) -> Result<(Destination, RecordSummary), Diagnostic> {
    let (deployed, version) = tokio::join!(windlass_engine::deployed(cluster, app, helm_release), cluster.version());
    let deployed = deployed?;
    let coming: Vec<_> = coming.filter_map(|crd| Some((defined_by(crd)?, KindInfo::from_crd(crd)))).collect();
    let (catalog, mut api_versions) = (cluster.catalog(), BTreeSet::new());
    for (kind, info) in catalog.kinds.iter().chain(coming.iter().map(|(kind, info)| (kind, info))) {
        for version in &info.versions {
            let api_version = api_version(&kind.group, version);
            api_versions.extend([format!("{api_version}/{}", kind.kind), api_version]);
        }
    }
    let Connection { kubeconfig, context, as_user, as_groups, .. } = connection;
    let for_charts = windlass_render::Cluster {
        kube_version: version.unwrap_or_default(),
        api_versions: api_versions.into_iter().collect(),
        is_upgrade: deployed.is_installed,
        kubeconfig,
        context,
        as_user,
        as_groups,
    };
    let destination = Destination {
        app: Some(app.name.clone()),
        namespace: Some(app.namespace.clone()),
        cluster: Some(for_charts),
        past: Past::of(&deployed.objects),
        ..Destination::default()
    };
    Ok((destination, deployed.record_summary))
}

/// With the render's warnings.
pub fn manifests_of(rendered: Rendered) -> (Manifests, Vec<Diagnostic>) {
    let Rendered { objects, warnings, alternates, secret_values, may_have_looked_up } = rendered;
    (Manifests { objects, alternates, secret_values, may_have_looked_up, ..Manifests::default() }, warnings)
}

impl Preparer<'_> {
    /// `earlier` are the units that will have been applied by then; what they render goes before what is live.
    /// `inputs` gains what was read, even if the result is an error.
    pub async fn prepare(
        &self,
        unit: &Unit,
        cluster: &Cluster,
        earlier: &[&Prepared],
        inputs: &mut Vec<Input>,
    ) -> Result<Prepared, Problems> {
        let app = unit.app_on(cluster, self.clusters.namespace.as_deref())?;
        let coming = on(cluster, earlier).flat_map(|other| &other.manifests.objects);
        let connection = self.clusters.connection(unit.context.as_deref());
        let read_setting = async |id: ObjectId| {
            let unreadable = |why| Diagnostic::error(format!("{id:#}, which the app reads, {why}")).at(unit.position);
            let found = read(cluster, &id, earlier).await.map_err(unreadable)?;
            Ok::<_, Diagnostic>((id, found))
        };
        let (found, known) = tokio::join!(
            try_join_all(settings::wanted(unit, &app.namespace).into_iter().map(read_setting)),
            destination((cluster, connection), (&app, unit.release_name(&self.project.base)), coming),
        );
        let (found, (destination, record_summary)) = (found?, known?);
        inputs.extend(found.iter().map(|(id, object)| Input::of(cluster, id, object.as_ref())));
        let settings = found.into_iter().filter_map(|(id, object)| Some((id, object?))).collect();
        let project_context = self.project_context(unit, earlier, inputs).await;
        let (manifests, warnings) = manifests_of(self.render(unit, destination, settings, true).await?);
        let manifests = Manifests { project_context: Some(project_context), ..manifests };
        Ok(Prepared { cluster: cluster.clone(), app, manifests, warnings, record_summary })
    }

    pub(crate) async fn render(
        &self,
        unit: &Unit,
        destination: Destination,
        settings: Settings,
        decrypt: bool,
    ) -> Result<Rendered, Problems> {
        let Overrides { vars, images, storage, confine_to, cache, .. } = self.overrides.clone();
        let namespace = destination.namespace.clone().unwrap_or_default();
        let options = Options {
            variables: settings::variables(unit, &namespace, &settings, &vars)?,
            images: unit.images.clone().into_iter().chain(images).collect(),
            storage: unit.storage.clone().unwrap_or(storage),
            find_alternates: destination.cluster.is_some(),
            destination: Destination { settings: settings.into_values().collect(), ..destination },
            decrypt,
            confine_to,
            cache,
            ..Options::default()
        };
        let (base, unit) = (self.project.base.clone(), unit.clone());
        let render = move || {
            let Unit { sources, values_files, values, .. } = &unit;
            Declared { base: &base, sources, values_files, values: values.as_ref() }.render(&options)
        };
        let ended = |why| Diagnostic::error(format!("the render has ended abnormally: {why}"));
        let mut rendered = tokio::task::spawn_blocking(render).await.map_err(ended)??;
        without_projects(&mut rendered);
        Ok(rendered)
    }

    /// Reads the originals of the unit's mirrors.
    pub async fn project_context(&self, unit: &Unit, earlier: &[&Prepared], inputs: &mut Vec<Input>) -> ProjectContext {
        let management = Management {
            project: self.project.name.clone(),
            agent: self.overrides.agent.clone(),
            agent_source: None,
            ignore_differences: unit.ignored.clone(),
            originals: unit.mirrors.iter().map(|(original, _)| original.clone()).collect(),
            contexts: self.project.contexts.clone(),
        };
        let mut project_context = project_context_of(management, self.clusters, earlier, inputs).await;
        project_context
            .mirrors
            .iter_mut()
            .zip(&unit.mirrors)
            .for_each(|(mirror, (_, position))| mirror.position = *position);
        project_context
    }
}

/// Reads the originals that `management` names.
pub async fn project_context_of(
    management: Management,
    clusters: &Clusters,
    earlier: &[&Prepared],
    inputs: &mut Vec<Input>,
) -> ProjectContext {
    let read_original = async |Original { context, kind, namespace, name }: &Original| {
        let id = |default: &str| ObjectId::new("", kind, namespace.as_deref().unwrap_or(default), name);
        let cluster = match clusters.get(context.as_deref()).await {
            Ok(cluster) => cluster,
            Err(unreachable) => {
                let cluster = ClusterIdentity { context: context.clone().unwrap_or_default(), ..Default::default() };
                let original = Err(format!("cannot be read: {}", unreachable.message));
                return (Mirror { id: id("default"), cluster, original, position: None }, None);
            }
        };
        let id = id(cluster.default_namespace());
        let (found, identity) = tokio::join!(read(&cluster, &id, earlier), cluster.identity());
        let input = Input::of(&cluster, &id, found.as_ref().ok().and_then(Option::as_ref));
        let original = found.and_then(|found| found.ok_or_else(|| "does not exist".into()));
        (Mirror { id, cluster: identity, original, position: None }, Some(input))
    };
    let (mirrors, read): (_, Vec<_>) =
        join_all(management.originals.iter().map(read_original)).await.into_iter().unzip();
    inputs.extend(read.into_iter().flatten());
    ProjectContext { management, mirrors, neighbours: Default::default() }
}

impl Input {
    fn of(cluster: &Cluster, id: &ObjectId, object: Option<&Object>) -> Self {
        Self { cluster: cluster.clone(), id: id.clone(), signature: object.map(Signature::of) }
    }
}

fn on<'a>(cluster: &Cluster, units: &[&'a Prepared]) -> impl DoubleEndedIterator<Item = &'a Prepared> {
    units.iter().copied().filter(|other| other.cluster.server() == cluster.server())
}

/// The object as it will be once `earlier` have been applied.
async fn read(cluster: &Cluster, id: &ObjectId, earlier: &[&Prepared]) -> Result<Option<Object>, String> {
    let live = cluster.read(id).await;
    let rendered = |Prepared { manifests, app, .. }: &Prepared| {
        let mut mirrors = manifests.project_context.iter().flat_map(|it| &it.mirrors);
        if let Some(Ok(original)) = mirrors.find(|mirror| mirror.copy_id(app) == *id).map(|it| &it.original) {
            let mut copy = original.clone();
            copy.set_at(&["metadata"], Node::from(Map::from_iter([("name", id.name.clone().into())])));
            return settings::among([&copy], &app.namespace, id).map(|copy| (copy, None));
        }
        let again = settings::among(manifests.alternates.values(), &app.namespace, id);
        settings::among(&manifests.objects, &app.namespace, id).map(|first| (first, again))
    };
    let Some((coming, again)) = on(cluster, earlier).rev().find_map(rendered) else { return live };
    let Ok(Some(live)) = live else { return Ok(Some(coming)) };
    let mut merged = live.clone();
    for (key, value) in coming.entries_at(&["data"]) {
        // What a chart renders at random is set once, and then kept.
        let is_random = again.as_ref().is_some_and(|again| again.at(&["data", key]) != Some(value));
        if !(is_random && live.at(&["data", key]).is_some()) {
            merged.set_at(&["data", key], value.clone());
        }
    }
    for (key, _) in live.entries_at(&["data"]).filter(|(key, _)| coming.at(&["data", key]).is_none()) {
        if windlass_plan::is_only_ours(&live, &FieldPath::of(&["data", key])) {
            merged.remove_at(&["data", key]);
        }
    }
    if merged != live {
        merged.remove_at(&["metadata", "resourceVersion"]);
    }
    Ok(Some(merged))
}

/// A directory of manifests may hold the project's own file.
fn without_projects(rendered: &mut Rendered) {
    while let Some(index) = rendered.objects.iter().position(|it| it.is(windlass_formats::GROUP, "Project")) {
        rendered.objects.remove(index);
        let alternates = std::mem::take(&mut rendered.alternates).into_iter();
        rendered.alternates = alternates.map(|(at, object)| (at - usize::from(at > index), object)).collect();
    }
}
