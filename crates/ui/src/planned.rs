//! What planning has come to, in the words of the page. It can be sent from one process to another.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_deploy::{Document, ObjectDiff, Proposal};
use windlass_manifest::Diagnostic;
use windlass_plan::{PlanDocument, parse_saved};
use windlass_words::{Detail, plan, project};

use crate::Problems;
use crate::parts::listing::Listing;
use crate::parts::notes::Problem;

#[derive(Serialize, Deserialize)]
pub(crate) struct Planned {
    pub problems: Vec<Problem>,
    pub plan: Option<Worded>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Worded {
    pub summary: String,
    /// A part of the project is refused, so none of it can be applied.
    pub is_refused: bool,
    pub has_canary: bool,
    /// There are changes, or a revision to finish or to try again.
    pub has_work: bool,
    pub rollback_to: Option<u64>,
    pub made: Timestamp,
    pub steps: Listing,
    /// The same with every line, if some are folded.
    pub unfolded: Option<Listing>,
    /// Each object before and after.
    pub diff: Listing,
    is_of_project: bool,
    /// The plan as `plan -o json` saves it.
    saved: String,
}

impl Planned {
    pub fn of(result: Result<Proposal, Problems>) -> Self {
        let (problems, plan) = match result {
            Err(problems) => (problems, None),
            Ok(proposal) => {
                let document = proposal.document();
                let problems = match &document {
                    Document::App(plan) => plan.warnings.clone(),
                    Document::Project(project) => project.problems(),
                };
                (problems, Some(Worded::of(&proposal, &document)))
            }
        };
        Self { problems: problems.iter().map(Problem::of).collect(), plan }
    }
}

impl Worded {
    fn of(proposal: &Proposal, document: &Document) -> Self {
        let mut diff = Listing::default();
        for ObjectDiff { unit, id, before, after, .. } in proposal.diffs() {
            diff.push_diff(&unit.map_or(id.to_string(), |unit| format!("{unit} · {id}")), &id, [&before, &after]);
        }
        let (summary, entries) = match document {
            Document::App(plan) => (plan::summary(plan), &[][..]),
            Document::Project(it) => match &it.plans[..] {
                [only] => (project::entry_summary(only), &it.plans[..]),
                all => (project::summary(it), all),
            },
        };
        let steps = listing_of(document, Detail::Folded);
        Self {
            summary,
            is_refused: entries.iter().any(|entry| entry.plan.is_none() && !entry.unreachable),
            has_canary: document.plans().iter().any(|plan| plan.canary.is_some()),
            has_work: proposal.has_changes() || document.plans().iter().any(|plan| plan.resumes_revision.is_some()),
            rollback_to: proposal.rollback_to(),
            made: Timestamp::now(),
            unfolded: Some(listing_of(document, Detail::Full)).filter(|unfolded| *unfolded != steps),
            steps,
            diff,
            is_of_project: matches!(document, Document::Project(_)),
            saved: serde_json::to_string(document).unwrap_or_default(),
        }
    }

    /// The plan that a run is held to.
    pub fn document(&self) -> Result<Document, Diagnostic> {
        if self.is_of_project {
            parse_saved(&self.saved, "a project").map(Document::Project)
        } else {
            parse_saved(&self.saved, "an app").map(Document::App)
        }
    }
}

fn listing_of(document: &Document, detail: Detail) -> Listing {
    let mut listing = Listing::default();
    match document {
        Document::App(plan) => {
            listing.push("title", &plan::title(&plan.app.name, plan));
            listing.push_plan(plan, detail);
        }
        Document::Project(document) => {
            let has_news = |plan: &PlanDocument| plan::has_lines(plan) || plan.resumes_revision.is_some();
            for entry in document.plans.iter().filter(|entry| entry.plan.as_ref().is_none_or(has_news)) {
                let title = entry.plan.as_ref().map_or(entry.name(), |plan| plan::title(&entry.name(), plan));
                let stage =
                    if project::has_stages(document) { format!(" · stage {}", entry.stage) } else { String::new() };
                listing.push("title", &format!("{title}{stage}"));
                listing.push("aside", &project::entry_summary(entry));
                project::gate(entry).inspect(|gate| listing.push("risky", gate));
                entry.plan.as_ref().inspect(|plan| listing.push_plan(plan, detail));
            }
            for held in &document.held {
                let target = held.target.as_ref().map(|target| format!(" at {target}")).unwrap_or_default();
                listing.push("title", &format!("{}{target} is held: {}", held.app, held.reason));
            }
        }
    }
    listing
}
