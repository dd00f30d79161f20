//! Asks the remote for its newest commit, and reads that commit's project.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use windlass_deploy::Project;
use windlass_fetch::git::Repository;
use windlass_fetch::{BackOff, address};
use windlass_manifest::Diagnostic;

use crate::Settings;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// The shortest pause between two fetches, however many units ask for one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// One fetch from the remote.
pub(crate) struct Fetch {
    pub began: Instant,
    pub result: FetchResult,
}

pub(crate) enum FetchResult {
    /// There is a new commit. Its checkout stays as it is for as long as that is held.
    NewCommit {
        id: String,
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
    /// The newest commit that was read.
    newest: Option<String>,
    /// What is wrong with the project of that commit.
    problems: Vec<Diagnostic>,
    /// How many fetches have failed in a row. It is `None` before the first fetch.
    failures: Option<u32>,
}

impl GitPoller {
    pub async fn new(settings: Settings) -> Result<Self, Diagnostic> {
        let repository = Repository::new(&settings.repository, &settings.reference).await?;
        Ok(Self { settings, repository, newest: None, problems: Vec::new(), failures: None })
    }

    /// Fetches once an interval, and soon after `wanted` is notified. Failures make it wait longer.
    pub fn fetches(self, wanted: &Notify) -> impl Stream<Item = Fetch> {
        futures::stream::unfold(self, move |mut poller| async move {
            poller.wait_until_due(wanted).await;
            let began = Instant::now();
            let result = poller.fetch().await.unwrap_or_else(FetchResult::Unreachable);
            poller.failures = match result {
                FetchResult::Unreachable(_) => Some(poller.failures.unwrap_or(0).saturating_add(1)),
                _ => Some(0),
            };
            Some((Fetch { began, result }, poller))
        })
    }

    async fn wait_until_due(&self, wanted: &Notify) {
        let interval = self.settings.interval;
        match self.failures {
            None => {}
            Some(0) => {
                let _ = tokio::join!(timeout(interval, wanted.notified()), sleep(SHORTEST_PAUSE));
            }
            Some(failures) => {
                let longest = LONGEST_BACK_OFF.clamp(interval, interval.saturating_mul(8));
                sleep(BackOff { first: interval, longest }.after(failures)).await;
            }
        }
    }

    async fn fetch(&mut self) -> Result<FetchResult, Diagnostic> {
        let id = self.repository.fetch().await?;
        if self.newest.as_ref() != Some(&id) {
            let checkout = self.repository.check_out(&id).await?;
            self.newest = Some(id.clone());
            self.problems.clear();
            match self.read_project(&checkout) {
                Ok(project) => return Ok(FetchResult::NewCommit { id, project: Box::new(project), checkout }),
                Err(problems) => self.problems = problems,
            }
        }
        if self.problems.is_empty() {
            return Ok(FetchResult::SameCommit);
        }
        Ok(FetchResult::BadCommit { id, problems: self.problems.clone() })
    }

    fn read_project(&self, checkout: &Path) -> Result<Project, Vec<Diagnostic>> {
        let Settings { repository, path, apps, targets, .. } = &self.settings;
        let path = path.strip_prefix("/").unwrap_or(path);
        let given = within(checkout, path)?;
        let (directory, file) = if given.is_dir() {
            (path, Project::find(&given).and_then(|file| Some(path.join(file.file_name()?))))
        } else {
            (path.parent().unwrap_or(path), Some(path.to_owned()))
        };
        let place = address::place(repository, directory);
        let mut project = match (file, &apps[..]) {
            (Some(file), _) => {
                Project::read(&within(checkout, &file)?, file.strip_prefix(".").unwrap_or(&file), &place)?
            }
            (None, [app]) => Project::of_directory(&given, app, &place),
            (None, _) => {
                let hint = "commit one, name its directory with --path, or deploy the directory as one app with --app";
                return Err(Diagnostic::error(format!("there is no windlass.yaml in {place}")).hint(hint).into());
            }
        };
        project.narrow(apps, targets)?;
        Ok(project)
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
