//! The POSTs. Each is held to what its page has shown.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;
use tokio::time::timeout;
use windlass_deploy::fleet::{FleetApp, suspension_in_words};
use windlass_deploy::{Access, Approval, CanaryCommand, Deployer, Outcome, RunPolicy, Seen, until_stopped};
use windlass_manifest::Diagnostic;

use crate::Problems;
use crate::offers::{Command, Offer};
use crate::pages::{self, frame, plan};
use crate::parts::badges::{Tone, full_name};
use crate::plans::{Recipe, deployer_of, deployer_without_sources};
use crate::runs::KeptRun;
use crate::visit::{AppVisit, Visit};

/// Carries out a plan that was shown. It is made again, and refused if it now does anything else.
pub(crate) async fn carry_out(Path(id): Path<String>, visit: Visit) -> Response {
    if !visit.may_act() {
        return frame::read_only(&visit);
    }
    let Some(kept) = visit.site.plans.get(&visit, &id) else { return plan::expired(&visit) };
    let Some(planned) = kept.result.get().and_then(|it| it.plan.as_ref()) else {
        return visit.here.redirect().into_response();
    };
    let started = {
        let mut earlier = kept.run.lock();
        if let Some(run) = &*earlier {
            return visit.address(&format!("/runs/{run}")).redirect().into_response();
        }
        let mut recipe = kept.recipe.clone();
        if let Recipe::Rollback { revision, .. } = &mut recipe {
            *revision = planned.rollback_to;
        }
        let (title, place) = (plan::action_title(&recipe), recipe.row().map(|row| row.place.clone()));
        let shown = planned.document();
        let started = visit.site.runs.start(&visit, title, place, |visit, run| async move {
            let policy = RunPolicy { settle: visit.site.settings.settle, ..RunPolicy::new(Approval::Saved(shown?)) };
            let (deployer, proposal) = until_stopped(&run.stop, recipe.plan(&visit)).await?;
            Ok(run.follow(&visit.site, deployer.run(proposal, policy, run.stop.clone())).await)
        });
        *earlier = started.as_ref().ok().map(|run| run.id.clone());
        started
    };
    lead_to(&visit, started).await
}

/// Promotes, aborts, suspends or resumes.
pub(crate) async fn command(app: AppVisit) -> Response {
    let AppVisit { visit, row, .. } = &app;
    if !visit.may_act() {
        return frame::read_only(visit);
    }
    let offer = Command::of_path(visit.here.path()).and_then(|command| command.offer(row));
    let Some(offer) = offer.filter(|offer| offer.pin == visit.form.text("pin")) else {
        let body = html! {
            p { "Nothing was changed: " (full_name(&row.place)) " is no longer as it was shown." }
            p { a.button href=(app.address("")) { "Look at it again" } }
        };
        return frame::notice(visit, StatusCode::CONFLICT, "The app has moved on", body);
    };
    let (title, row) = (format!("{}: {}", offer.verb(row), full_name(&row.place)), row.clone());
    let place = Some(row.place.clone());
    lead_to(visit, visit.site.runs.start(visit, title, place, |visit, run| obey(visit, run, row, offer))).await
}

async fn obey(visit: Visit, run: Arc<KeptRun>, row: FleetApp, offer: Offer) -> Result<Outcome, Problems> {
    let deployer = match (&offer.seen, offer.command) {
        (_, Command::Suspend | Command::Resume) => with_same_suspension(&visit, &row).await?,
        (Some(Seen::Release(_)), _) => deployer_of(&visit, &row, Access::Full).await?,
        _ => deployer_without_sources(&visit, &row).await,
    };
    let done = |text: String| {
        run.journal.lock().write("", Tone::Good, text);
        Ok(Outcome::Succeeded)
    };
    let command = match offer.command {
        Command::Suspend => {
            let answers =
                deployer.suspend(visit.form.get("reason")).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            return done(answers.iter().map(|it| format!("The app is {}.", suspension_in_words(&it.value))).collect());
        }
        Command::Resume => {
            deployer.resume().await.into_iter().collect::<Result<Vec<_>, _>>()?;
            return done("The app is resumed.".into());
        }
        Command::Abort => CanaryCommand::Abort,
        Command::Promote if visit.form.get("full").is_some() => CanaryCommand::PromoteFully,
        Command::Promote => CanaryCommand::Promote,
    };
    let is_approval = matches!(offer.seen, Some(Seen::Release(_)));
    let sent =
        deployer.command(command, offer.seen, RunPolicy::DEFAULT_TIMEOUT, visit.site.settings.settle, run.stop.clone());
    let outcome = run.follow(&visit.site, sent).await;
    // A release that is approved and could not be begun has warned of that, and still waits.
    let journal = run.journal.lock();
    let waits = is_approval && journal.has_warned && !journal.has_started && outcome == Outcome::Succeeded;
    Ok(if waits { Outcome::Paused } else { outcome })
}

/// The row may lag behind the cluster, so the suspension that it shows is compared with the record's.
async fn with_same_suspension(visit: &Visit, row: &FleetApp) -> Result<Deployer, Diagnostic> {
    let deployer = row.deployer(visit.clusters());
    let shown = row.deployment().and_then(|it| it.summary.suspended.as_ref()).map(|it| it.since);
    if deployer.record(&deployer.locate(0).await?).await?.suspension.map(|it| it.since) != shown {
        return Err(Diagnostic::error("the suspension has moved on since it was shown").hint("look at it again"));
    }
    Ok(deployer)
}

/// Leads to the run's page. A short run has ended by then.
async fn lead_to(visit: &Visit, started: Result<Arc<KeptRun>, Diagnostic>) -> Response {
    let run = match started {
        Ok(run) => run,
        Err(why) => return frame::failure(visit, &why),
    };
    let _ = timeout(visit.patience(), visit.site.work.subscribe().wait_for(|()| run.is_finished())).await;
    visit.address(&format!("/runs/{}", run.id)).redirect().into_response()
}

pub(crate) async fn stop(Path(id): Path<String>, visit: Visit) -> Response {
    if !visit.may_act() {
        return frame::read_only(&visit);
    }
    let Some(run) = visit.site.runs.get(&visit, &id) else { return pages::run::forgotten(&visit) };
    run.stop.cancel();
    lead_to(&visit, Ok(run)).await
}

pub(crate) async fn sign_out(visit: Visit) -> Response {
    visit.site.visitors.sign_out(&visit.visitor);
    visit.address("/").redirect().into_response()
}
