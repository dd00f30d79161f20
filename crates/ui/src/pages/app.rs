//! What all of an app's views share: its name, state, cause, actions and tabs.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use tokio::time::timeout;
use windlass_deploy::AtTarget;
use windlass_deploy::fleet::{FleetApp, Sync};
use windlass_manifest::Diagnostic;
use windlass_words::state::short_image;

use super::frame::{self, Updates};
use crate::address::Address;
use crate::offers::Command;
use crate::parts::badges::{self, Tone, full_name, place_name, state_of};
use crate::parts::notes;
use crate::visit::AppVisit;

const LONGEST_READ: Duration = Duration::from_secs(15);
const MOST_IMAGES: usize = 4;
const MOST_OTHER_TARGETS: usize = 12;
const TABS: [(&str, &str); 5] =
    [("", "Objects"), ("/release", "Release"), ("/history", "History"), ("/events", "Events"), ("/logs", "Logs")];

impl AppVisit {
    pub fn live(&self) -> Updates {
        Updates::Live(self.address("/live"))
    }

    /// Reads from the app's cluster. The error is what to show in place of the answer.
    pub async fn read<T>(&self, reading: impl Future<Output = Result<T, Diagnostic>>) -> Result<T, Markup> {
        if !self.is_readable() {
            return Err(match self.row.state.sync {
                Sync::Unknown | Sync::Loading => {
                    notes::empty("Nothing can be read", html! { "The page keeps trying." })
                }
                _ => notes::empty("Not deployed yet", html! { "This appears with the app's first release." }),
            });
        }
        let silence = || Err(Diagnostic::error("the cluster does not answer"));
        timeout(LONGEST_READ, reading).await.unwrap_or_else(|_| silence()).map_err(|why| notes::problem(&why))
    }

    /// The page, with `body` under the tab whose path is `tab`.
    pub async fn page(&self, tab: &str, updates: Updates, body: Markup) -> Response {
        let Self { visit, row, .. } = self;
        let view = visit.view().await;
        let same_app = view.apps.iter().filter(|it| it.place.app.name == row.place.app.name).collect();
        let targets = visit.visitor.visible(same_app).await;
        let page = html! {
            div #top.top {
                h1 { (row.place.app.name) " " span.aside { (place_name(&row.place)) } " " (badges::state(row)) }
                div.actions { (self.actions()) }
            }
            @if targets.len() > 1 {
                nav #targets.chips aria-label="The app's targets" {
                    @for other in targets.iter().take(MOST_OTHER_TARGETS) {
                        a.chip.(state_of(other).0.class()) href=(Address::of_app(&visit.site, &other.place, tab))
                            title=(state_of(other).1) aria-current=[(other.place == row.place).then_some("true")] {
                            (place_name(&other.place))
                        }
                    }
                    @if targets.len() > MOST_OTHER_TARGETS {
                        a.chip.plain href=(visit.address("/").with("q", &row.place.app.name)) { "All " (targets.len()) }
                    }
                }
            }
            div #notes { (causes(row, tab)) }
            (facts(row, &self.context))
            nav #tabs.tabs aria-label="The app's views" {
                @for (path, label) in TABS {
                    a href=(self.address(path)) aria-current=[(path == tab).then_some("page")] { (label) }
                }
            }
            div #view { (body) }
        };
        frame::page(visit, &full_name(&row.place), updates, page)
    }

    fn actions(&self) -> Markup {
        let Self { visit, row, .. } = self;
        let has_past = row
            .deployment()
            .is_some_and(|it| it.summary.revision > Some(1) || it.last.is_some() && it.pending.is_some());
        html! {
            @if self.may_act {
                @for offer in Command::ALL.iter().filter_map(|command| command.offer(row)) {
                    a.button.primary[offer.command == Command::Promote] href=(self.address(offer.command.path())) {
                        (offer.verb(row))
                    }
                }
                @if has_past && self.is_readable() { a.button href=(self.address("/rollback")) { "Roll back" } }
            }
            @if visit.has_checkout() { a.button href=(self.address("/plan")) { "Plan this app" } }
        }
    }
}

/// The answer of a deployer that has one app.
pub(crate) fn only<T>(answers: Vec<Result<AtTarget<T>, Diagnostic>>) -> Result<T, Diagnostic> {
    let answer = answers.into_iter().next().unwrap_or_else(|| Err(Diagnostic::error("the app is not deployed")));
    answer.map(|it| it.value)
}

fn causes(row: &FleetApp, tab: &str) -> Markup {
    // The view of the release has the details beside the wave that has failed.
    let failure = row.deployment().and_then(|it| it.pending.as_ref()?.failure.as_ref());
    let is_repeated = tab == "/release" && row.state.sync == Sync::Failed && failure.is_some_and(|it| it.at.is_some());
    let tone = if row.state.sync <= Sync::RolledBack {
        Tone::Bad
    } else if row.state.sync.needs_person() {
        Tone::Warn
    } else {
        Tone::Busy
    };
    html! {
        @if let Some(cause) = &row.state.cause {
            (notes::note(tone, &cause.message, if is_repeated { &[] } else { &cause.details }, None))
        }
        @if let Some(trouble) = row.trouble.as_ref().filter(|_| row.is_ailing() && row.state.sync != Sync::Failed) {
            (notes::note(Tone::Bad, trouble, &[], None))
        }
    }
}

fn facts(row: &FleetApp, context: &str) -> Markup {
    let fact = |name: &str, value: Markup| html! { div { dt { (name) } dd { (value) } } };
    let place = &row.place;
    html! {
        dl #facts.facts {
            @if row.deployment().is_some() { (fact("Health", badges::health(row.health))) }
            @if let Some(last) = row.deployment().and_then(|it| it.last.as_ref()) {
                (fact("Revision", html! {
                    (last.revision) " · " (badges::ago(last.started)) @if let Some(user) = &last.user { " by " (user) }
                }))
            }
            @if let Some(commit) = &row.commit {
                (fact("Commit", badges::commit_with(commit, row.subject.as_deref(), row.author.as_deref())))
            }
            @if let Some(commit) = row.state.wanted_commit.as_ref().filter(|it| Some(*it) != row.commit.as_ref()) {
                @let pending = row.deployment().and_then(|it| it.pending.as_ref()).filter(|it| it.commit.as_ref() == Some(commit));
                @let (subject, author) = pending.map(|it| (it.subject.as_deref(), it.author.as_deref())).unwrap_or_default();
                (fact("Wanted commit", badges::commit_with(commit, subject, author)))
            }
            @if !row.images.is_empty() {
                (fact("Images", html! {
                    @for image in row.images.iter().take(MOST_IMAGES) {
                        code.image title=(image) { (short_image(image)) } " "
                    }
                    @if row.images.len() > MOST_IMAGES { "and " (row.images.len() - MOST_IMAGES) " more" }
                }))
            }
            @if place_name(place) != place.app.namespace { (fact("Namespace", html! { (place.app.namespace) })) }
            @if !context.is_empty() { (fact("Context", html! { (context) })) }
            @if let Some(agent) = row.deployment().and_then(|it| it.agent.as_ref()) {
                (fact("Follows", html! { (agent.reference) " of " (agent.place) }))
            }
        }
    }
}
