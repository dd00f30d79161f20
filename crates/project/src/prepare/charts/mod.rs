//! Decides how a unit's charts are rendered: from what a revision has stored, as the release that the cluster has, or
//! as the next release.

mod apis;
mod inputs;
mod pass;
mod relay;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use inputs::View;
use jiff::Timestamp;
pub(super) use pass::{Outcome, RenderSources};
use pass::{Pass, Renderer};
use windlass_engine::Deployed;
use windlass_formats::rendering::{Rendering, Stage};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{HelmRelease, Keeping, Manifests, Predecessor, Revision, Standing};

use super::{Prepared, Problems};
use crate::Location;

/// What a run says of how charts are rendered.
#[derive(Clone, Copy)]
pub(super) struct Wishes {
    /// No stored rendering is used.
    pub rerender: bool,
    /// The run has hooks, and so completes an install that was made without them.
    pub has_hooks: bool,
    pub is_of_agent: bool,
}

/// Renders a unit for the cluster that it goes to.
pub(super) struct Release<'a> {
    renderer: Renderer<'a>,
    location: &'a Location,
    wishes: Wishes,
    now: Timestamp,
}

fn random_name() -> Result<String, Diagnostic> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|why| Diagnostic::error(format!("cannot get random bytes: {why}")))?;
    Ok(hex::encode(bytes))
}

/// `helm template`, and so Argo CD, renders every release as this one.
const INSTALL: Stage = Stage { revision: 1, is_upgrade: false, nested_offline: false };

impl<'a> Release<'a> {
    pub fn new(
        location: &'a Location,
        earlier: &'a [&'a Prepared],
        kube_version: &'a str,
        wishes: Wishes,
        render_sources: &'a RenderSources<'a>,
    ) -> Self {
        let view = View { location, earlier, kube_version };
        Self {
            renderer: Renderer { view, render_sources, has_charts: Arc::default(), unread: Default::default() },
            location,
            wishes,
            now: Timestamp::now(),
        }
    }

    /// `helm_release` is the name under which Helm may have the app.
    pub async fn render(&self, deployed: &mut Deployed, helm_release: Option<&str>) -> Result<Outcome, Problems> {
        let Location { cluster, app } = self.location;
        if let Some(newest) = deployed.record.newest() {
            return self.after_revision(deployed, newest).await;
        }
        if let Some(release) = deployed.helm_release.as_ref().filter(|release| !release.is_uninstalled) {
            return self.after_helm(release).await;
        }
        let mut first = self.renderer.render(self.next(deployed, 0), &[]).await;
        let objects = first.as_ref().ok().map(|first| first.manifests.objects.as_slice());
        if deployed.record_summary == Default::default() && self.renderer.has_met_a_chart() {
            if windlass_engine::is_installed_without_record(cluster, app, objects).await {
                deployed.is_installed = true;
                deployed.find_revisions(cluster, app).await;
                if let Some(newest) = deployed.record.kept().next_back() {
                    return self.after_revision(deployed, newest).await;
                }
                first = self.renderer.render(self.next(deployed, 0), &[]).await;
            } else if let Some((name, objects)) = helm_release.zip(objects)
                && let Some(release) = windlass_engine::find_helm_release(cluster, app, name, objects).await
            {
                let release = deployed.helm_release.insert(release.into());
                if !release.is_uninstalled {
                    return self.after_helm(release).await;
                }
            }
        }
        let mut first = first?;
        first.manifests.charts.standing = Standing::TakingOver;
        first.manifests.charts.renewal = Some(1);
        Ok(first)
    }

    /// A pass that renders every chart as the next release.
    fn next(&self, deployed: &Deployed, revisions_of_helm: u64) -> Pass {
        let revision = deployed.record.next_number().saturating_add(revisions_of_helm);
        // A chart may render its install hooks only for an install.
        let is_upgrade = deployed.is_installed && !self.completes_install(deployed);
        Pass { stage: if is_upgrade { Stage { revision, is_upgrade, ..INSTALL } } else { INSTALL }, ..Pass::default() }
    }

    fn completes_install(&self, deployed: &Deployed) -> bool {
        deployed.owes_install_hooks && self.wishes.has_hooks
    }

    async fn after_helm(&self, release: &HelmRelease) -> Result<Outcome, Problems> {
        let predecessor = Predecessor::of_helm(&self.location.app, &release.objects);
        let stage = Stage { revision: release.rendered_as, is_upgrade: release.rendered_as > 1, ..INSTALL };
        let as_before = self.renderer.render(Pass { stage, ..Pass::default() }, &release.objects).await;
        if !self.renderer.has_met_a_chart() {
            return as_before;
        }
        if !self.wishes.rerender
            && let Ok(as_before) = as_before
            && let Some(mut same) = self.if_same(as_before, &predecessor).await
        {
            let charts = &mut same.manifests.charts;
            (charts.standing, charts.renewal) = (Standing::TakingOver, Some(1));
            charts.summary.revisions_of_helm = release.revision.saturating_sub(1);
            return Ok(same);
        }
        let stage = Stage { revision: release.revision.saturating_add(1), is_upgrade: true, ..INSTALL };
        let mut next = self.renderer.render(Pass { stage, ..Pass::default() }, &release.objects).await?;
        predecessor.hand_down(&mut next.manifests, Keeping::Lasting, self.now);
        next.manifests.charts.renewal = Some(1);
        next.manifests.charts.summary.revisions_of_helm = release.revision;
        Ok(next)
    }

    async fn after_revision(&self, deployed: &Deployed, newest: &Revision) -> Result<Outcome, Problems> {
        let Location { cluster, app } = self.location;
        // A revision that names no renderings most likely has no charts, and then its manifests need not be read.
        let mut as_before = None;
        if newest.charts.is_none() {
            let outcome = self.renderer.render(unstored_passes(newest).remove(0), &[]).await;
            if !self.renderer.has_met_a_chart() {
                return outcome;
            }
            as_before = outcome.ok();
        }
        let stored = Deployed::manifests_of(cluster, app, newest).await?;
        let summary = newest.charts.as_ref().or(stored.as_ref().map(|stored| &stored.charts.summary));
        let revisions_of_helm = summary.map_or(0, |summary| summary.revisions_of_helm);
        let next = self.next(deployed, revisions_of_helm);
        let mut outcome = match &stored {
            Some(stored) if !stored.charts.is_empty() => self.after_stored(deployed, newest, stored, next).await?,
            Some(stored) => self.after_unstored(deployed, newest, stored, as_before, next).await?,
            None => self.after_unreadable(deployed, newest, next).await?,
        };
        let charts = &mut outcome.manifests.charts;
        charts.summary.revisions_of_helm = revisions_of_helm;
        if charts.standing == Standing::New {
            charts.renewal = charts.renewal.or(Some(deployed.record.next_number()));
        }
        Ok(outcome)
    }

    /// Follows a revision that has its renderings.
    async fn after_stored(
        &self,
        deployed: &Deployed,
        newest: &Revision,
        stored: &Manifests,
        mut next: Pass,
    ) -> Result<Outcome, Problems> {
        let Location { cluster, app } = self.location;
        let predecessor = Predecessor::of_revision(app, stored);
        let mut outdated = BTreeMap::new();
        let mut earlier = None;
        if !self.wishes.rerender {
            (next.stored, outdated) = self.sort_out(deployed, stored).await;
            if let Some(revision) = self.revision_to_return_to(deployed) {
                earlier = Deployed::manifests_of(cluster, app, revision).await?;
            }
        }
        if let Some(earlier) = &earlier {
            next.stored.extend(self.sort_out(deployed, earlier).await.0);
        }

        // A change in the cluster that makes no difference to the objects is no reason for a release.
        let is_outdated = |rendering: &Arc<Rendering>| outdated.contains_key(&rendering.key);
        let mut outcome =
            self.renderer.render(Pass { stages: outdated.clone(), ..next.clone() }, &stored.objects).await;
        let has_outdated =
            outcome.as_ref().map_or(!outdated.is_empty(), |it| it.manifests.charts.renderings.iter().any(is_outdated));
        if has_outdated {
            if let Ok(as_before) = outcome
                && as_before
                    .manifests
                    .charts
                    .renderings
                    .iter()
                    .all(|it| stored.charts.renderings.iter().any(|old| old.key == it.key))
                && let Some(same) = self.if_same(as_before, &predecessor).await
            {
                return Ok(restating(same, newest, stored.charts.renewal));
            }
            outcome = self.renderer.render(next, &stored.objects).await;
        }

        let mut outcome = outcome?;
        let manifests = &mut outcome.manifests;
        if has_renderings_of(manifests, stored) {
            predecessor.hand_down(manifests, Keeping::All, self.now);
            manifests.charts.summary = stored.charts.summary.clone();
            (manifests.charts.standing, manifests.charts.renewal) =
                (Standing::Reused(newest.number), stored.charts.renewal);
            return Ok(outcome);
        }
        if let Some(earlier) = earlier.filter(|earlier| has_renderings_of(manifests, earlier)) {
            Predecessor::of_revision(app, &earlier).hand_down(manifests, Keeping::All, self.now);
            manifests.charts.renewal = earlier.charts.renewal;
            return Ok(outcome);
        }
        predecessor.hand_down(manifests, Keeping::Lasting, self.now);
        Ok(if predecessor.is_same_as(manifests) { restating(outcome, newest, stored.charts.renewal) } else { outcome })
    }

    /// A revision besides the newest whose renderings are used again.
    fn revision_to_return_to<'d>(&self, deployed: &'d Deployed) -> Option<&'d Revision> {
        let record = &deployed.record;
        // The pods beside a canary are those of the last revision, and going back to its values must not replace them.
        let stable = record.last.as_ref().filter(|_| record.canary.is_some());
        // An agent knows the commit that has failed by its rendering, and so does not try it again.
        stable.or(record.rolled_back().filter(|_| self.wishes.is_of_agent))
    }

    /// The renderings of a revision that hold, and the stage of each other by its key.
    async fn sort_out(
        &self,
        deployed: &Deployed,
        stored: &Manifests,
    ) -> (Vec<Arc<Rendering>>, BTreeMap<String, Stage>) {
        let all =
            stored.charts.renderings.iter().filter(|it| !(it.stage.is_upgrade && self.completes_install(deployed)));
        let all: Vec<_> = all.collect();
        let verdicts = join_all(all.iter().map(|it| self.renderer.view.still_gives(it, &stored.objects))).await;
        let is_due = stored.has_certificate_due(self.now);
        let (holding, outdated): (Vec<_>, Vec<_>) =
            all.into_iter().zip(verdicts).partition(|(_, holds)| *holds && !is_due);
        let stages = outdated.into_iter().map(|(rendering, _)| (rendering.key.clone(), rendering.stage));
        (holding.into_iter().map(|(rendering, _)| rendering.clone()).collect(), stages.collect())
    }

    /// Follows a revision that has no renderings. `first` is the outcome of the first of its [`unstored_passes`].
    async fn after_unstored(
        &self,
        deployed: &Deployed,
        newest: &Revision,
        stored: &Manifests,
        first: Option<Outcome>,
        next: Pass,
    ) -> Result<Outcome, Problems> {
        let predecessor = Predecessor::of_revision(&self.location.app, stored);
        if stored.may_have_looked_up && !self.wishes.rerender {
            let mut first = first.filter(|first| !first.manifests.may_have_looked_up);
            for pass in unstored_passes(newest) {
                if pass.stage.is_upgrade && self.completes_install(deployed) {
                    first = None;
                    continue;
                }
                let as_before = match first.take() {
                    Some(first) => Ok(first),
                    None => self.renderer.render(pass, &stored.objects).await,
                };
                if let Ok(as_before) = as_before
                    && let Some(same) = self.if_same(as_before, &predecessor).await
                {
                    return Ok(restating(same, newest, Some(newest.number)));
                }
            }
        }
        let mut outcome = self.renderer.render(next, &stored.objects).await?;
        predecessor.hand_down(&mut outcome.manifests, Keeping::Lasting, self.now);
        Ok(outcome)
    }

    /// Follows a revision whose manifests cannot be read. Its record says what it was rendered as, and has its digest.
    async fn after_unreadable(&self, deployed: &Deployed, newest: &Revision, next: Pass) -> Result<Outcome, Problems> {
        let Location { cluster, app } = self.location;
        let passes = match &newest.charts {
            _ if self.wishes.rerender => Vec::new(),
            Some(charts) => vec![Pass { stages: charts.stages.clone(), ..next.clone() }],
            None => unstored_passes(newest),
        };
        for pass in passes {
            let Ok(as_before) = self.renderer.render(pass, &[]).await else { continue };
            let mut as_before = self.with_names_of(as_before, deployed.record.inventory.keys()).await?;
            if deployed.has_manifests(cluster, app, &as_before.manifests).await {
                let charts = &mut as_before.manifests.charts;
                (charts.standing, charts.renewal) = (Standing::Reused(newest.number), newest.manifests.renewal);
                return Ok(as_before);
            }
        }
        self.renderer.render(next, &[]).await
    }

    /// Returns the outcome, with the predecessor's generated values, if that makes it the very same release.
    async fn if_same(&self, outcome: Outcome, predecessor: &Predecessor) -> Option<Outcome> {
        let mut outcome = self.with_names_of(outcome, predecessor.ids()).await.ok()?;
        predecessor.hand_down(&mut outcome.manifests, Keeping::Fitting, self.now);
        predecessor.is_same_as(&outcome.manifests).then_some(outcome)
    }

    /// Gives the objects whose names are generated those of the `earlier` objects, in their renderings too.
    async fn with_names_of(
        &self,
        outcome: Outcome,
        earlier: impl Iterator<Item = &ObjectId>,
    ) -> Result<Outcome, Problems> {
        let names = outcome.manifests.earlier_names(earlier);
        if names.is_empty() {
            return Ok(outcome);
        }
        let mut stored = outcome.manifests.charts.renderings;
        for rendering in stored.iter_mut().map(Arc::make_mut) {
            names.iter().for_each(|(rendered, earlier)| rendering.replace(rendered, earlier));
        }
        let renamed = self.renderer.render(Pass { stored, ..Pass::default() }, &[]).await?;
        Ok(Outcome { warnings: outcome.warnings, ..renamed })
    }
}

/// The ways in which a revision without renderings may have been rendered, the likelier first: always as revision 1,
/// and without a cluster under kustomize and Tanka.
fn unstored_passes(revision: &Revision) -> Vec<Pass> {
    let is_later = revision.number > 1;
    let pass = |is_upgrade| Pass { stage: Stage { revision: 1, is_upgrade, nested_offline: true }, ..Pass::default() };
    vec![pass(is_later), pass(!is_later)]
}

fn has_renderings_of(manifests: &Manifests, stored: &Manifests) -> bool {
    let [ours, theirs] = [manifests, stored].map(|it| &it.charts.renderings);
    ours.len() == theirs.len() && ours.iter().all(|one| theirs.iter().any(|other| Arc::ptr_eq(one, other)))
}

fn restating(mut outcome: Outcome, revision: &Revision, renewal: Option<u64>) -> Outcome {
    let charts = &mut outcome.manifests.charts;
    (charts.standing, charts.renewal) = (Standing::Restated(revision.number), renewal);
    outcome
}
