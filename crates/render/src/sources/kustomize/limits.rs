//! Bounds on a build. Bases and components that are included twice at every level multiply, a copy of an object into
//! itself doubles it, and a path can have any length.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use windlass_manifest::{Diagnostic, Node, yaml};

use super::Result;
use super::fields::{Fields, Word};
use super::layer::Kustomization;
use super::loader::{Entry, Loader, Root};
use super::resource::Resource;
use super::resources::Resources;
use crate::bounds::{Guard, Tally, weight};

const MAX_VALUES: usize = 2_000_000;
const MAX_OBJECTS: usize = 100_000;
const MAX_INCLUSIONS: usize = 50_000;
/// When one directory has been included this often, the build counts ahead, to refuse without doing all the work.
const COUNT_AHEAD_AT: usize = 64;
/// How often one component may be applied to the objects of one kustomization.
const MAX_APPLICATIONS: usize = 1_000;
/// How many steps of work, as [`Resources`] counts them, may go into using bases and components again.
const MAX_REPEATED_WORK: usize = 10_000_000;

/// The fields of a kustomization that may name others.
const INCLUDING: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

/// The fields of kustomizations and plugins whose values are written into every object.
const FOR_EVERY_OBJECT: [&str; 9] = [
    "namespace",
    "namePrefix",
    "nameSuffix",
    "prefix",
    "suffix",
    "labels",
    "commonLabels",
    "annotations",
    "commonAnnotations",
];
/// What such an edit counts for besides its text, since an object remembers each of its names.
const EDIT_BYTES: usize = 64;

const MULTIPLIES: &str = "look for kustomizations that reach the same directory in two ways, level after level";

/// What one build has used so far.
pub struct Limits {
    guard: Guard,
    pub size: Tally,
    objects: AtomicUsize,
    inclusions: AtomicUsize,
    by_directory: Mutex<Repeats>,
    /// How many inclusions each directory leads to, as far as that has been counted ahead.
    forecasts: Mutex<HashMap<PathBuf, usize>>,
    /// The steps that the costliest use of each directory has taken.
    costliest: Mutex<HashMap<PathBuf, usize>>,
    /// The steps of all other uses.
    repeated_work: AtomicUsize,
}

/// How often each directory has been included.
#[derive(Default)]
pub struct Repeats(HashMap<PathBuf, usize>);

impl Repeats {
    fn count(&mut self, root: &Root) -> usize {
        let count = self.0.entry(root.real.clone()).or_default();
        *count += 1;
        *count
    }
}

impl Limits {
    pub fn new(guard: &Guard) -> Self {
        Self {
            guard: guard.clone(),
            size: Tally::new(guard),
            objects: 0.into(),
            inclusions: 0.into(),
            by_directory: Mutex::default(),
            forecasts: Mutex::default(),
            costliest: Mutex::default(),
            repeated_work: 0.into(),
        }
    }

    /// Counts a base or a component, which `name` includes.
    pub fn include(&self, loader: &Loader, root: &Root, name: &Word) -> Result<()> {
        self.guard.check()?;
        let mut count = self.inclusions.fetch_add(1, Relaxed) + 1;
        if self.by_directory.lock().count(root) == COUNT_AHEAD_AT {
            // The top kustomization is left out, since it may be made up and not the one on disk.
            let below_top = root.chain().filter(|it| it.parent.is_some()).last().unwrap_or(root);
            count = count.max(forecast(loader, below_top, &mut self.forecasts.lock()));
        }
        if count <= MAX_INCLUSIONS {
            return Ok(());
        }
        let message = format!("bases and components are included too many times: the limit is {MAX_INCLUSIONS}");
        let problem = name.error(message).note(format!("{} is one of them", root.shown.display()));
        Err(self.guard.refuse(problem.hint(MULTIPLIES)))
    }

    /// Counts a component. `applied` are those that the same objects have gone through.
    pub fn apply(&self, loader: &Loader, root: &Root, name: &Word, applied: &mut Repeats) -> Result<()> {
        if applied.count(root) <= MAX_APPLICATIONS {
            return self.include(loader, root, name);
        }
        let component = root.shown.display();
        let message = format!("the component {component} is applied too many times: the limit is {MAX_APPLICATIONS}");
        Err(self.guard.refuse(name.error(message).hint(MULTIPLIES)))
    }

    /// Counts the steps that one use of a kustomization has taken, without those of its bases and components.
    ///
    /// One use of each is free, so a build is refused only for what multiplies, and never for being large. It is the
    /// costliest one, which makes the sum the same in whatever order the threads come.
    pub fn work(&self, root: &Root, fields: &Fields, steps: usize) -> Result<()> {
        let repeated = {
            let mut all = self.costliest.lock();
            let costliest = all.entry(root.real.clone()).or_default();
            std::mem::replace(costliest, steps.max(*costliest)).min(steps)
        };
        if self.repeated_work.fetch_add(repeated, Relaxed).saturating_add(repeated) <= MAX_REPEATED_WORK {
            return Ok(());
        }
        let message = format!(
            "bases and components go over their objects too many times: the limit is {MAX_REPEATED_WORK} steps"
        );
        Err(self.guard.refuse(fields.error(message).hint(MULTIPLIES)))
    }

    /// Counts an object that is loaded or generated.
    pub fn admit(&self, resource: &mut Resource) -> Result<()> {
        if self.objects.fetch_add(1, Relaxed) >= MAX_OBJECTS {
            let message = format!("the build has too many objects: the limit is {MAX_OBJECTS}");
            return Err(self.guard.refuse(resource.error(message).hint(MULTIPLIES)));
        }
        self.weigh(resource)
    }

    /// Counts what an object has grown by since it was last weighed.
    pub fn weigh(&self, resource: &mut Resource) -> Result<()> {
        let now = weight(&resource.node);
        let before = std::mem::replace(&mut resource.weight, now);
        self.size.add(now.saturating_sub(before), resource.node.position)
    }

    /// Counts what a kustomization or a plugin is about to write into every object.
    pub fn edit_all(&self, fields: &Fields, resources: &Resources) -> Result<()> {
        let mut edits = FOR_EVERY_OBJECT.iter().filter_map(|name| fields.get(name));
        edits.try_for_each(|edit| self.size.add((EDIT_BYTES + weight(edit)) * resources.places(), edit.position))
    }
}

/// Counts the inclusions that `root` leads to, its own among them. What cannot be read is left for the build to report.
fn forecast(loader: &Loader, root: &Root, known: &mut HashMap<PathBuf, usize>) -> usize {
    if let Some(count) = known.get(&root.real) {
        return *count;
    }
    let mut count = 1usize;
    if let Ok(kustomization) = Kustomization::read(loader, root)
        && let Ok(fields) = kustomization.fields()
    {
        for name in INCLUDING.iter().flat_map(|field| fields.words(field).unwrap_or_default()) {
            if let Ok(Entry::Directory(child)) = loader.entry(root, &name) {
                count = count.saturating_add(forecast(loader, &child, known));
            }
        }
    }
    known.insert(root.real.clone(), count);
    count
}

pub fn check_size(object: &Node) -> Result<()> {
    let mut budget = MAX_VALUES;
    if fits(object, yaml::MAX_DEPTH, &mut budget) {
        return Ok(());
    }
    Err(Diagnostic::error("the result is too large or too deeply nested"))
}

fn fits(node: &Node, levels: usize, budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(1);
    let mut children = node.items_at(&[]).iter().chain(node.entries_at(&[]).map(|(_, child)| child));
    *budget > 0 && children.all(|child| levels > 0 && fits(child, levels - 1, budget))
}

pub fn check_path(path: &Word, separator: char) -> Result<()> {
    if path.matches(separator).count() < yaml::MAX_DEPTH {
        return Ok(());
    }
    Err(path.error(format!("this path has more than {} parts", yaml::MAX_DEPTH)))
}
