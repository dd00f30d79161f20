//! Asks the remote for its newest commit, and reads that commit's project.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};
use windlass_fetch::address;
use windlass_fetch::git::Repository;
use windlass_manifest::Diagnostic;
use windlass_project::{Project, Survey};

use crate::{Settings, back_off};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// However many ask for a fetch.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// With the time at which it ended.
type LastSurvey = Rc<Mutex<Option<(Survey, Instant)>>>;

/// A commit whose project can be read.
pub(crate) struct Commit {
    pub id: String,
    pub project: Project,
    pub checkout: Arc<PathBuf>,
    /// By server. They take a render of every app, and so wait until one is about to prune.
    pub surveys: RefCell<HashMap<String, LastSurvey>>,
}

impl Commit {
    pub fn new(id: String, project: Project, checkout: Arc<PathBuf>) -> Self {
        Self { id, project, checkout, surveys: RefCell::default() }
    }
}

pub(crate) struct Fetch {
    pub began: Instant,
    pub found: Found,
}

pub(crate) enum Found {
    New(Commit),
    Same,
    /// The newest commit, and what is wrong with its project.
    Bad(String, Vec<Diagnostic>),
    Unreachable(Diagnostic),
}

pub(crate) struct Follower {
    settings: Settings,
    repository: Repository,
    /// The newest commit, and what is wrong with it.
    seen: Option<(String, Vec<Diagnostic>)>,
    /// In a row. None before the first fetch.
    failures: Option<u32>,
}

impl Follower {
    pub async fn new(settings: Settings) -> Result<Self, Diagnostic> {
        let repository = Repository::new(&settings.repository, &settings.reference).await?;
        Ok(Self { settings, repository, seen: None, failures: None })
    }

    /// One fetch an interval, and one soon after `wanted` is notified. Failures make it wait longer.
    pub fn fetches(self, wanted: &Notify) -> impl Stream<Item = Fetch> {
        futures::stream::unfold(self, move |mut follower| async move {
            let interval = follower.settings.interval;
            match follower.failures {
                None => {}
                Some(0) => drop(tokio::join!(timeout(interval, wanted.notified()), sleep(SHORTEST_PAUSE))),
                Some(failures) => {
                    let longest = LONGEST_BACK_OFF.clamp(interval, interval.saturating_mul(8));
                    sleep(back_off(interval, failures, longest)).await;
                }
            }
            let began = Instant::now();
            let found = follower.look().await.unwrap_or_else(Found::Unreachable);
            let has_failed = matches!(found, Found::Unreachable(_));
            follower.failures = Some(if has_failed { follower.failures.unwrap_or(0).saturating_add(1) } else { 0 });
            Some((Fetch { began, found }, follower))
        })
    }

    async fn look(&mut self) -> Result<Found, Diagnostic> {
        let id = self.repository.fetch().await?;
        if let Some((_, problems)) = self.seen.as_ref().filter(|(seen, _)| *seen == id) {
            return Ok(if problems.is_empty() { Found::Same } else { Found::Bad(id, problems.clone()) });
        }
        let checkout = self.repository.check_out(&id).await?;
        let project = self.read(&checkout);
        self.seen = Some((id.clone(), project.as_ref().err().cloned().unwrap_or_default()));
        Ok(match project {
            Ok(project) => Found::New(Commit::new(id, project, checkout)),
            Err(problems) => Found::Bad(id, problems),
        })
    }

    fn read(&self, checkout: &Path) -> Result<Project, Vec<Diagnostic>> {
        let Settings { repository, path, apps, targets, .. } = &self.settings;
        let path = path.strip_prefix("/").unwrap_or(path);
        let inside = |relative: &Path| {
            let real = checkout.join(relative).canonicalize().ok().zip(checkout.canonicalize().ok());
            real.filter(|(real, root)| real.starts_with(root)).map(|_| checkout.join(relative)).ok_or_else(|| {
                Diagnostic::error(format!("{} is not in the repository", relative.display())).hint("check --path")
            })
        };
        let given = inside(path)?;
        let (directory, file) = match given.is_dir() {
            true => (path, Project::find(&given).and_then(|file| Some(path.join(file.file_name()?)))),
            false => (path.parent().unwrap_or(path), Some(path.to_owned())),
        };
        let place = address::place(repository, directory);
        let mut project = match (file, &apps[..]) {
            (Some(file), _) => Project::read(&inside(&file)?, file.strip_prefix(".").unwrap_or(&file), &place)?,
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
