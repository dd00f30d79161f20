//! Compares the working tree with an earlier commit, and needs nothing from an earlier run.
//!
//! Each unit is scouted once, in the working tree, and git says whether what it has looked at was the same at the commit.
//! The commit's own files are needed only for its settings.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use windlass_fetch::git::{Earlier, Was};
use windlass_import::WorkingTree;
use windlass_manifest::Diagnostic;
use windlass_render::{Disk, Entry, Fact, Look, files};

use super::{Choice, settings};
use crate::checks::Declarations;
use crate::{Inclusion, Preparer, Project, Unit};

/// A render nests as deeply on these threads as on those of the runtime.
const STACK_BYTES: usize = 8 << 20;

/// An app and its target.
type Key = (String, Option<String>);

/// An earlier commit, and what it has said of the project.
pub struct Baseline {
    /// The commit as the user has named it.
    pub reference: String,
    earlier: Earlier,
    /// The directory that relative paths start in.
    current_directory: PathBuf,
    /// The digest of each unit's settings. It is `None` if they are known to be what they are now.
    settings: Option<HashMap<Key, u64>>,
    /// The digest of the objects that each included parent deployed itself.
    own_objects: HashMap<Key, u64>,
    may_have_lost_apps: bool,
}

impl Baseline {
    /// Reads the project as it was at `reference`. `inclusion` must be what `project` was read with.
    pub async fn read(project: &Project, reference: &str, inclusion: Inclusion) -> Result<Self, Diagnostic> {
        let current_directory = Path::new(".").canonicalize().map_err(cannot_examine)?;
        let base = current_directory.join(&project.base);
        let directory = base.ancestors().find(|it| it.is_dir()).unwrap_or(&current_directory);
        let earlier = Earlier::read(directory, reference).await?;
        let mut baseline = Self {
            reference: reference.into(),
            earlier,
            current_directory,
            settings: None,
            own_objects: HashMap::new(),
            may_have_lost_apps: false,
        };
        let Some((file, _)) = &project.file else { return Ok(baseline) };
        if project.has_includes() || !Comparison::new(&baseline)?.is_same(Look::Whole, file.into()) {
            baseline.read_settings(project, inclusion).await?;
        }
        Ok(baseline)
    }

    pub fn commit(&self) -> &str {
        &self.earlier.commit
    }

    /// Whether an app may have left the project since, or have come under `pruneApps`.
    pub fn may_have_lost_apps(&self) -> bool {
        self.may_have_lost_apps
    }

    /// A project that was missing or could not be read has no settings, so each unit is new.
    async fn read_settings(&mut self, project: &Project, inclusion: Inclusion) -> Result<(), Diagnostic> {
        (self.settings, self.may_have_lost_apps) = (Some(HashMap::new()), true);
        let all_are_new = |why: &str| {
            tracing::debug!(target: "windlass::since", "every app is chosen, since {why}");
            Ok(())
        };
        let Some(mut before) = self.earlier_project(project).await else {
            return all_are_new("the commit has no project's file that can be read");
        };
        let mut checkout = None;
        if before.has_includes() {
            let root = &checkout.insert(self.earlier.check_out().await?).root;
            let Some(base) = self.within(&project.base) else { return Ok(()) };
            before.base = root.join(base);
            // Such an include would be read as it is now, and so look unchanged.
            let leads_outside =
                |path: &str| before.base.join(path).canonicalize().is_ok_and(|it| !it.starts_with(root));
            if before.includes.entries.iter().filter_map(|include| include.path()).any(leads_outside) {
                return all_are_new("an include has an absolute path, or leads out of the repository");
            }
            let commit = Some(self.earlier.commit.clone());
            let stand_in = Some(WorkingTree { root: root.clone(), commit, ..WorkingTree::around(&project.base) });
            if before.include(Inclusion { stand_in, cache: project.cache.clone(), ..inclusion }).await.is_err() {
                return all_are_new("the commit's includes cannot be read");
            }
        }
        self.may_have_lost_apps = has_lost_apps(&before, project);
        // Narrowing changes what a unit waits for, so both are narrowed alike.
        let left_out: HashSet<_> = project.left_out.iter().map(key).collect();
        if !left_out.is_empty() {
            before.retain(|unit| !left_out.contains(&key(unit)));
        }
        let root = checkout.as_ref().map_or(&self.earlier.root, |checkout| &checkout.root);
        self.settings = Some(before.units.iter().map(|it| (key(it), settings::digest(&before, it, root))).collect());
        self.own_objects = before.units.iter().filter_map(|it| Some((key(it), own_objects(it)?))).collect();
        Ok(())
    }

    async fn earlier_project(&self, project: &Project) -> Option<Project> {
        let (file, place) = project.file.as_ref()?;
        if !Comparison::new(self).ok()?.is_same(Look::Kind, file.into()) {
            return None;
        }
        let text = files::decode(self.earlier.content_of(&self.within(file)?).await?).ok()?;
        Project::parse(&text, file, file, place).ok()
    }

    /// The path from the top of the clone.
    fn within(&self, path: &Path) -> Option<PathBuf> {
        let real = self.current_directory.join(path).canonicalize().ok()?;
        Some(real.strip_prefix(&self.earlier.root).ok()?.to_owned())
    }

    /// Chooses the units whose own inputs have changed. It blocks while it scouts them, on all processors.
    ///
    /// `declarations` learns what the others declare, as far as their files alone decide that.
    pub fn choose(&self, preparer: Preparer<'_>, declarations: &Declarations) -> Result<Vec<Choice>, Diagnostic> {
        let count = preparer.project.units.len();
        let next = AtomicUsize::new(0);
        let work = || -> Result<Vec<(usize, Choice)>, Diagnostic> {
            let mut comparison = Comparison::new(self)?;
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < count);
            Ok(indexes.map(|index| (index, comparison.judge(preparer, index, declarations))).collect())
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(count);
        let mut choices = vec![Choice::Chosen; count];
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            for worker in (0..threads).map(start).collect::<Result<Vec<_>, _>>().map_err(cannot_examine)? {
                let judged = worker.join().map_err(|_| Diagnostic::error("a render has ended abnormally"))??;
                judged.into_iter().for_each(|(index, choice)| choices[index] = choice);
            }
            Ok(choices)
        })
    }

    fn holds(&self, fact: &Fact<'_>) -> bool {
        let earlier = &self.earlier;
        match *fact {
            Fact::Entry(path, Entry::Missing) => earlier.was(path) == Was::Missing,
            Fact::Entry(path, Entry::File) => earlier.was(path) == Was::File,
            Fact::Entry(path, Entry::Directory) => earlier.was(path) == Was::Directory,
            Fact::Entry(path, Entry::Link(_)) => earlier.was(path) == Was::Link && !earlier.is_edited(path),
            Fact::Content(path) => !earlier.is_edited(path),
            Fact::Names(path, look, names) => {
                let counted = earlier.entries_of(path).filter(|(name, was)| look.counts(name, *was == Was::File));
                let mut before: Vec<_> = counted.map(|(name, _)| name).collect();
                before.sort();
                before == names
            }
            Fact::Unknown => false,
        }
    }
}

/// Compares looks with the baseline, each once, since many units may share a base or a chart.
struct Comparison<'a> {
    baseline: &'a Baseline,
    disk: Disk,
    known: HashMap<(Look, OsString), bool>,
}

impl<'a> Comparison<'a> {
    fn new(baseline: &'a Baseline) -> Result<Self, Diagnostic> {
        Ok(Self { baseline, disk: Disk::new(&baseline.earlier.root).map_err(cannot_examine)?, known: HashMap::new() })
    }

    fn is_same(&mut self, look: Look, path: OsString) -> bool {
        let Self { baseline, disk, known } = self;
        *known.entry((look, path)).or_insert_with_key(|(_, path)| {
            let mut is_same = true;
            disk.examine(look, &baseline.current_directory.join(path), &mut |fact| is_same &= baseline.holds(&fact));
            is_same
        })
    }

    /// A unit that fails counts as changed, since it has not come to look at all that it needs.
    fn judge(&mut self, preparer: Preparer<'_>, index: usize, declarations: &Declarations) -> Choice {
        let unit = &preparer.project.units[index];
        let has_same_settings = self.baseline.settings.as_ref().is_none_or(|before| {
            before.get(&key(unit)) == Some(&settings::digest(preparer.project, unit, self.disk.root()))
        });
        let chosen = |why: &str| {
            tracing::debug!(target: "windlass::since", "{unit} is chosen, since {why}");
            Choice::Chosen
        };
        if !has_same_settings || unit.is_departed || !unit.problems.is_empty() {
            return chosen("it is new, has left, has a problem, or has other settings");
        }
        let Some(scouted) = preparer.scout(unit) else { return chosen("it does not render without its cluster") };
        let mut looks = scouted.footprint.looks.into_iter();
        if let Some((_, path)) = looks.find(|(look, path)| !self.is_same(*look, path.clone())) {
            let choice = chosen(&format!("{} differs", files::name(Path::new(&path))));
            // A parent reads the file of each of its children, and they all wait for it. So an edit of one HelmRelease
            // would otherwise choose all its siblings.
            let has_same_objects =
                own_objects(unit).is_some_and(|now| self.baseline.own_objects.get(&key(unit)) == Some(&now));
            let depends_on_cluster = scouted.footprint.asks_cluster || unit.takes_objects();
            return if has_same_objects && !depends_on_cluster { Choice::Harmless } else { choice };
        }
        if let Some(declared) = scouted.declared {
            declarations.fix(index, declared);
        }
        Choice::of_unchanged(scouted.footprint.asks_cluster)
    }
}

fn key(unit: &Unit) -> Key {
    (unit.app.clone(), unit.target.clone())
}

fn own_objects(unit: &Unit) -> Option<u64> {
    unit.included.as_ref()?.own_objects
}

/// Whether the search for apps that have left could find another answer than before.
fn has_lost_apps(before: &Project, now: &Project) -> bool {
    let place = |unit: &Unit| (unit.app.clone(), unit.context.clone(), unit.namespace.clone(), unit.is_suspended());
    let places: HashSet<_> = now.units.iter().chain(&now.left_out).map(place).collect();
    let rules = |it: &Project| (it.name.clone(), it.prunes_apps, it.includes.skipped.clone(), it.contexts.clone());
    rules(before) != rules(now)
        || before.units.is_empty()
        || before.includes.partial_on != now.includes.partial_on
        || before.units.iter().any(|unit| !unit.problems.is_empty() || !places.contains(&place(unit)))
}

fn cannot_examine(why: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot examine the working tree: {why}")).caused_by(why)
}
