//! Asks the remote for its newest commit, and reads that commit's project.
//!
//! The same commit is read again when something else that its project names has changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use windlass_deploy::{Access, Clusters, Inclusion, LiveInputs, Project, Runner, WorkingTree, add_departed};
use windlass_fetch::git::Repository;
use windlass_fetch::{BackOff, address};
use windlass_formats::project::Git;
use windlass_manifest::Diagnostic;
use windlass_plan::CommitNote;
use windlass_render::Cache;

use crate::Settings;
use crate::remotes::Remotes;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The shortest pause between two fetches, however many units ask for one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// How soon a project with documents that could not be read is read again, though nothing is known to have changed.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// One fetch from the remote.
pub(crate) struct Fetch {
    pub began: Instant,
    pub result: FetchResult,
    /// Why other repositories or registries that the apps name have not answered.
    pub troubles: Vec<Diagnostic>,
}

pub(crate) enum FetchResult {
    /// There is a new commit, or a new reading of one. Its checkout stays as it is for as long as that is held.
    NewCommit {
        id: String,
        note: Option<CommitNote>,
        /// Why it is followed, as the log says it.
        occasion: String,
        project: Box<Project>,
        checkout: Arc<PathBuf>,
    },
    SameCommit,
    /// The project of the newest commit cannot be read.
    BadCommit {
        id: String,
        problems: Vec<Diagnostic>,
    },
    Unreachable(Diagnostic),
}

pub(crate) struct GitPoller {
    settings: Settings,
    repository: Repository,
    clusters: Clusters,
    remotes: Remotes,
    /// The newest commit that was read.
    newest: Option<Reading>,
    /// What is wrong with the project of that commit.
    problems: Vec<Diagnostic>,
    /// How many fetches have failed in a row. It is `None` before the first fetch.
    failures: Option<u32>,
}

/// What it takes to tell whether a commit would now give another project.
struct Reading {
    id: String,
    checkout: Arc<PathBuf>,
    ended: Instant,
    live: Option<LiveInputs>,
    /// The problems of the commit's apps, or of its project as a whole.
    faults: Vec<Diagnostic>,
}

impl GitPoller {
    pub async fn new(settings: Settings, clusters: Clusters) -> Result<Self, Diagnostic> {
        let repository = Repository::new(&settings.repository, &settings.reference).await?;
        Ok(Self {
            settings,
            repository,
            clusters,
            remotes: Remotes::new(),
            newest: None,
            problems: Vec::new(),
            failures: None,
        })
    }

    /// Fetches once an interval, and soon after `wanted` or `pushed` is notified. After a failure it waits longer, unless for a push.
    pub fn fetches(self, wanted: &Notify, pushed: &Notify) -> impl Stream<Item = Fetch> {
        futures::stream::unfold(self, move |mut poller| async move {
            poller.wait_until_due(wanted, pushed).await;
            let began = Instant::now();
            let result = poller.fetch().await.unwrap_or_else(FetchResult::Unreachable);
            poller.failures = match result {
                FetchResult::Unreachable(_) => Some(poller.failures.unwrap_or(0).saturating_add(1)),
                _ => Some(0),
            };
            let troubles = poller.remotes.troubles().map(|(remote, trouble)| trouble.clone().about(remote)).collect();
            Some((Fetch { began, result, troubles }, poller))
        })
    }

    async fn wait_until_due(&self, wanted: &Notify, pushed: &Notify) {
        let interval = self.settings.interval;
        match self.failures {
            None => {}
            Some(0) => {
                let either = async {
                    tokio::select! { () = wanted.notified() => {}, () = pushed.notified() => {} }
                };
                let _ = tokio::join!(timeout(interval, either), sleep(SHORTEST_PAUSE));
            }
            Some(failures) => {
                let longest = LONGEST_BACK_OFF.clamp(interval, interval.saturating_mul(8));
                let pause = BackOff { first: interval, longest }.after(failures);
                let _ = tokio::join!(timeout(pause, pushed.notified()), sleep(SHORTEST_PAUSE_AFTER_FAILURE.min(pause)));
            }
        }
    }

    async fn fetch(&mut self) -> Result<FetchResult, Diagnostic> {
        let id = self.repository.fetch().await?;
        let result = match self.newest.as_ref().filter(|newest| newest.id == id) {
            None => {
                let checkout = self.repository.check_out(&id).await?;
                self.read(&id, checkout, Some("following it".into())).await
            }
            Some(newest) => {
                let checkout = newest.checkout.clone();
                let is_retry_due =
                    !newest.faults.is_empty() && newest.ended.elapsed() > RETRY_AFTER.min(self.settings.resync);
                let change = self.change().await;
                if change.is_some() || is_retry_due { self.read(&id, checkout, change).await } else { None }
            }
        };
        Ok(match result {
            Some(result) => result,
            None if self.problems.is_empty() => FetchResult::SameCommit,
            None => FetchResult::BadCommit { id, problems: self.problems.clone() },
        })
    }

    /// What has changed outside the repository since the newest commit was read.
    async fn change(&mut self) -> Option<String> {
        if let Some(remote) = self.remotes.moved().await {
            return Some(format!("following {remote}, which has moved"));
        }
        let has_changed = self.newest.as_ref()?.live.as_ref()?.have_changed().await;
        has_changed.then(|| "reading it again, since an object that its documents read has changed".into())
    }

    /// Reads a commit. Without an `occasion` that is only another try, which counts if it has other faults.
    async fn read(&mut self, id: &str, checkout: Arc<PathBuf>, occasion: Option<String>) -> Option<FetchResult> {
        let cache = Cache::of_agent(&self.settings.repository, self.remotes.fresh());
        let outcome = self.read_with_includes(id, &checkout, cache.clone()).await;
        let faults = match &outcome {
            Ok((project, _)) => project.units.iter().flat_map(|unit| unit.problems()).cloned().collect(),
            Err(problems) => problems.clone(),
        };
        if let Some(newest) = self.newest.as_mut().filter(|newest| occasion.is_none() && newest.faults == faults) {
            newest.ended = Instant::now();
            return None;
        }
        self.remotes.follow(cache.revisions);
        let live = outcome.as_ref().ok().map(|(_, live)| live.clone());
        self.newest = Some(Reading { id: id.into(), checkout: checkout.clone(), ended: Instant::now(), live, faults });
        self.problems = outcome.as_ref().err().cloned().unwrap_or_default();
        let occasion = occasion.unwrap_or_else(|| "reading it again, since some of its documents had failed".into());
        let (project, _) = outcome.ok()?;
        let note = self.repository.describe(id).await.map(|it| CommitNote { author: it.author, subject: it.subject });
        Some(FetchResult::NewCommit { id: id.into(), note, occasion, project: Box::new(project), checkout })
    }

    async fn read_with_includes(
        &self,
        id: &str,
        checkout: &Path,
        cache: Cache,
    ) -> Result<(Project, LiveInputs), Vec<Diagnostic>> {
        let Settings { repository, reference, apps, targets, timeout: patience, .. } = &self.settings;
        let mut project = self.read_project(checkout)?;
        let followed = Git { url: repository.clone(), reference: Some(reference.clone()), semver: None };
        let tree = WorkingTree {
            root: checkout.into(),
            stands_for: vec![followed],
            commit: Some(id.into()),
            ..WorkingTree::default()
        };
        let inclusion = Inclusion {
            targets: targets.clone(),
            checkout: Some(tree),
            cache,
            ..Inclusion::new(&self.clusters, Access::Full)
        };
        let patience = (*patience).max(RETRY_AFTER);
        let live = timeout(patience, project.include(inclusion)).await.map_err(|_| {
            Diagnostic::error(format!("the includes have not been read within {} s", patience.as_secs()))
                .hint("look for a repository that does not answer, or raise --timeout")
        })??;
        project.narrow(apps, targets)?;
        if apps.is_empty() {
            add_departed(&mut project, &self.clusters, Runner::Agent).await;
        }
        Ok((project, live))
    }

    fn read_project(&self, checkout: &Path) -> Result<Project, Vec<Diagnostic>> {
        let Settings { repository, path, apps, .. } = &self.settings;
        let path = path.strip_prefix("/").unwrap_or(path);
        let given = within(checkout, path)?;
        let (directory, file) = if given.is_dir() {
            (path, Project::find(&given).and_then(|file| Some(path.join(file.file_name()?))))
        } else {
            (path.parent().unwrap_or(path), Some(path.to_owned()))
        };
        let place = address::place(repository, directory);
        Ok(match (file, &apps[..]) {
            (Some(file), _) => {
                Project::read(&within(checkout, &file)?, file.strip_prefix(".").unwrap_or(&file), &place)?
            }
            (None, [app]) => Project::of_directory(&given, app, &place),
            (None, _) => {
                let hint = "commit one, name its directory with --path, or deploy the directory as one app with --app";
                return Err(Diagnostic::error(format!("there is no windlass.yaml in {place}")).hint(hint).into());
            }
        })
    }
}

/// Joins `relative` to the checkout, and refuses a path that is missing or that a link leads out of the checkout.
fn within(checkout: &Path, relative: &Path) -> Result<PathBuf, Diagnostic> {
    let path = checkout.join(relative);
    match (path.canonicalize(), checkout.canonicalize()) {
        (Ok(real), Ok(root)) if real.starts_with(&root) => Ok(path),
        _ => Err(Diagnostic::error(format!("{} is not in the repository", relative.display())).hint("check --path")),
    }
}
