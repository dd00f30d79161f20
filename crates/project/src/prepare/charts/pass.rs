//! One render of a unit's sources, during which the relay answers helm's lookups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use windlass_formats::rendering::{Lookup, Rendering, Stage};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{Charts, ChartsSummary, Manifests, Rejection, is_secret, runs_to_completion};
use windlass_render::{ChartRendering, Cluster, Rendered};

use super::apis::Apis;
use super::inputs::{Own, View, crds_among};
use super::relay::Loopback;
use crate::prepare::{Problems, settings};

/// Renders the unit's sources for a cluster.
pub(in crate::prepare) type RenderSources<'a> =
    dyn Fn(Cluster) -> BoxFuture<'a, Result<Rendered, Problems>> + Sync + 'a;

/// What the charts of one render are to be.
#[derive(Clone, Default)]
pub(super) struct Pass {
    /// See the fields of [`Cluster`].
    pub stored: Vec<Arc<Rendering>>,
    pub stage: Stage,
    pub stages: BTreeMap<String, Stage>,
    /// The CRDs of the app's other sources.
    pub crds: Vec<Object>,
    /// The objects that `lookup` does not find.
    pub hidden: BTreeSet<ObjectId>,
    /// What `lookup` finds in the place of Secrets that may not be read.
    pub stand_ins: Vec<Object>,
}

/// The result of a render.
pub(in crate::prepare) struct Outcome {
    pub manifests: Manifests,
    pub warnings: Vec<Diagnostic>,
}

pub(super) struct Renderer<'a> {
    pub view: View<'a>,
    pub render_sources: &'a RenderSources<'a>,
    pub has_charts: Arc<AtomicBool>,
    /// The Secrets that a chart has looked up, and that the credentials may not read.
    pub unread: Mutex<BTreeSet<ObjectId>>,
}

impl Renderer<'_> {
    pub fn has_met_a_chart(&self) -> bool {
        self.has_charts.load(Ordering::Relaxed)
    }

    /// Renders, and renders again where that shows what a chart should have been told.
    /// `before` are the objects of the release that the app has now.
    pub async fn render(&self, mut pass: Pass, before: &[Object]) -> Result<Outcome, Problems> {
        let mut first = self.render_once(&pass).await;
        // Many charts refuse an upgrade that finds no password. They are shown the Secrets that an install would make.
        if first.is_err() && !self.unread.lock().is_empty() {
            let install = Pass { stage: Stage { revision: 1, is_upgrade: false, ..pass.stage }, ..Pass::default() };
            pass.stand_ins = self.render_once(&install).await?.objects;
            first = self.render_once(&pass).await;
        }
        let mut rendered = first?;
        pass.crds = self.unseen_crds(&rendered);
        if !pass.crds.is_empty() {
            rendered = self.render_once(&pass).await?;
        }
        // A chart that gives an object only if it finds none would now have it deleted.
        pass.hidden = self.vanished(&rendered, before);
        if !pass.hidden.is_empty()
            && let Ok(again) = self.render_once(&pass).await
            && pass.hidden.iter().any(|id| Own::new(self.view.location, &again.objects).names(id))
        {
            rendered = again;
        }
        self.conclude(rendered)
    }

    async fn render_once(&self, pass: &Pass) -> Result<Rendered, Problems> {
        let cluster = &self.view.location.cluster;
        let (questions, mut asked) = mpsc::unbounded_channel();
        let (catalog, crds) = (cluster.catalog(), [self.view.coming_crds(), pass.crds.clone()].concat());
        let apis = Box::new(move || Apis::of(&catalog).with_crds(&crds));
        let rendering = (self.render_sources)(Cluster {
            kube_version: self.view.kube_version.into(),
            default_namespace: cluster.default_namespace().into(),
            stored: pass.stored.clone(),
            stage: pass.stage,
            stages: pass.stages.clone(),
            relay: Arc::new(Loopback { apis, questions, runtime: Handle::current() }),
            has_charts: self.has_charts.clone(),
        });
        let answering = async {
            let questions = futures::stream::poll_fn(|context| asked.poll_recv(context));
            questions
                .for_each_concurrent(None, async |(lookup, reply)| drop(reply.send(self.answer(&lookup, pass).await)))
                .await;
            std::future::pending().await
        };
        let mut rendered = tokio::select! {
            rendered = rendering => rendered?,
            never = answering => never,
        };
        rendered.warnings.extend(self.unread.lock().iter().map(|id| {
            let what = if id.name.is_empty() { "the list of Secrets".into() } else { format!("{id:#}") };
            Diagnostic::warning(format!("a chart looks up {what}, which these credentials may not read"))
                .note("what it takes from there is not compared")
        }));
        Ok(rendered)
    }

    async fn answer(&self, lookup: &Lookup, pass: &Pass) -> Result<Vec<Object>, Rejection> {
        let location = self.view.location;
        match self.view.look_up(lookup).await {
            Ok(found) => Ok(found.into_iter().filter(|live| !pass.hidden.contains(&live.id())).collect()),
            // Such credentials can plan and never apply, so nothing is written that lacks the Secret.
            Err(rejection)
                if rejection.code == 403
                    && is_secret(&lookup.id)
                    && !windlass_engine::may_read_revisions(&location.cluster, &location.app).await =>
            {
                self.unread.lock().insert(lookup.id.clone());
                Ok(Vec::from_iter(settings::among(&pass.stand_ins, &location.app.namespace, &lookup.id)))
            }
            Err(rejection) => Err(rejection),
        }
    }

    /// The CRDs that other sources of the app bring, if a new rendering names an API of theirs that it has not seen.
    fn unseen_crds(&self, rendered: &Rendered) -> Vec<Object> {
        let new: Vec<_> =
            rendered.charts.iter().filter(|chart| chart.answers.is_some()).map(|it| &it.rendering).collect();
        let mut crds = if new.is_empty() { Vec::new() } else { crds_among(&rendered.objects) };
        if !crds.is_empty() {
            let served = Apis::of(&self.view.location.cluster.catalog()).with_crds(&self.view.coming_crds());
            crds.retain(|crd| {
                let brought = Apis::default().with_crds([crd]);
                let file = crd.position.map(|position| position.file.to_string()).unwrap_or_default();
                new.iter().any(|rendering| {
                    let is_its_own = rendering.documents.iter().any(|text| text.contains(crd.name()))
                        || rendering
                            .crds
                            .iter()
                            .any(|(source, _)| source.split_once('/').is_some_and(|(_, path)| file.ends_with(path)));
                    rendering.apis.keys().any(|name| brought.has(name) && !served.has(name)) && !is_its_own
                })
            });
        }
        crds
    }

    /// The objects of the release `before` that a new rendering has found and no longer gives, but for those that only run.
    /// Where that release is not known, the app's marks tell them.
    fn vanished(&self, rendered: &Rendered, before: &[Object]) -> BTreeSet<ObjectId> {
        let found = rendered
            .charts
            .iter()
            .filter_map(|chart| chart.answers.as_ref())
            .flat_map(|answers| answers.values().flatten());
        let found = Vec::from_iter(found.filter(|live| !runs_to_completion(&live.id())));
        if found.is_empty() {
            return BTreeSet::new();
        }
        let [earlier, now] = [before, &rendered.objects].map(|objects| Own::new(self.view.location, objects));
        let was_given = |live: &&Object| match before {
            [] => self.view.location.app.has_marked(live),
            _ => earlier.names(&live.id()),
        };
        found.into_iter().filter(was_given).map(Object::id).filter(|id| !now.names(id)).collect()
    }

    fn conclude(&self, rendered: Rendered) -> Result<Outcome, Problems> {
        let Rendered { objects, warnings, alternates, secret_values, charts } = rendered;
        let is_stored = charts.iter().all(|chart| chart.answers.is_none());
        let mut renderings = Vec::new();
        for ChartRendering { mut rendering, answers } in charts {
            if let Some(answers) = answers {
                self.view.note_in(Arc::make_mut(&mut rendering), &answers, &objects);
            }
            renderings.push(rendering);
        }
        let summary = ChartsSummary {
            id: if renderings.is_empty() { String::new() } else { super::random_name()? },
            stages: renderings.iter().map(|it| (it.release.clone(), it.stage)).collect(),
            revisions_of_helm: 0,
        };
        let manifests = Manifests {
            objects,
            alternates,
            secret_values,
            may_have_looked_up: renderings.iter().any(|rendering| rendering.has_read_secrets),
            charts: Charts::new(summary, renderings, is_stored),
            ..Manifests::default()
        };
        Ok(Outcome { manifests, warnings })
    }
}
