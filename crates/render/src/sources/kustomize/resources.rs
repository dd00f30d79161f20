//! The objects of a layer, in the order of loading, with an index of every name that they have had.

use std::collections::HashMap;

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Text};

use super::Result;
use super::resource::{Id, Resource};

/// Fewer objects than this are not worth another thread.
pub const CHUNK: usize = 32;

/// The steps of work that it takes to edit an object, besides those for its size. Looking at one of its names is one.
pub const EDIT_STEPS: usize = 20;
/// A patch works through every value of its target, at one step for so many bytes.
const PATCHED_PER_STEP: usize = 16;
/// A transformer of all objects at most glances at their values.
const PASSED_PER_STEP: usize = 256;

#[derive(Clone, Default)]
pub struct Resources {
    /// A deleted object keeps its place until [`Resources::edit_all`], so that the index stays true.
    items: Vec<Resource>,
    /// Built when first asked. It may list too much, never too little.
    by_name: Option<HashMap<Text, Vec<usize>>>,
    /// The steps that searches and edits have taken since [`Resources::take_work`].
    work: usize,
}

impl Resources {
    pub fn get(&self, index: usize) -> &Resource {
        &self.items[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.items.iter().filter(|resource| !resource.node.is_null())
    }

    /// How many objects there are, with those that were deleted lately.
    pub fn places(&self) -> usize {
        self.items.len()
    }

    /// Counts steps that the searches and edits here do not see.
    pub fn add_work(&mut self, steps: usize) {
        self.work = self.work.saturating_add(steps);
    }

    pub fn take_work(&mut self) -> usize {
        std::mem::take(&mut self.work)
    }

    pub fn into_vec(mut self) -> Vec<Resource> {
        self.items.retain(|resource| !resource.node.is_null());
        self.items
    }

    /// The places of the objects that pass `test`. `name` narrows the search to those that ever had it.
    pub fn find(&mut self, name: Option<&str>, test: impl Fn(&Resource) -> bool) -> Vec<usize> {
        let items = &self.items;
        let passes = |index: &usize| {
            self.work += 1 + items[*index].history.ids.len();
            !items[*index].node.is_null() && test(&items[*index])
        };
        let name = match name {
            Some(name) if items.len() > CHUNK => name,
            _ => return (0..items.len()).filter(passes).collect(),
        };
        let by_name = self.by_name.get_or_insert_with(|| {
            let mut by_name = HashMap::with_capacity(items.len());
            for (index, resource) in items.iter().enumerate() {
                enter(&mut by_name, index, resource);
            }
            by_name
        });
        by_name.get(name).into_iter().flatten().copied().filter(passes).collect()
    }

    /// The objects that have this identity, or had it.
    pub fn find_id(&mut self, id: &Id) -> Vec<usize> {
        self.find(Some(&id.name), |resource| resource.ids().any(|own| own == id))
    }

    pub fn push(&mut self, resource: Resource) -> Result<()> {
        if let Some(twin) = self.find(Some(&resource.id.name), |other| other.id == resource.id).first() {
            return Err(defined_twice(&self.items[*twin], &resource));
        }
        if let Some(by_name) = &mut self.by_name {
            enter(by_name, self.items.len(), &resource);
        }
        self.items.push(resource);
        Ok(())
    }

    pub fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Resource) -> Result<()>) -> Result<()> {
        let resource = &mut self.items[index];
        edit(resource)?;
        self.work += EDIT_STEPS + resource.history.ids.len() + resource.weight / PATCHED_PER_STEP;
        if let Some(by_name) = &mut self.by_name {
            enter(by_name, index, resource);
        }
        Ok(())
    }

    /// Edits every object, on all cores. Of several errors, that of the first object is returned.
    pub fn edit_all(&mut self, edit: impl Fn(&mut Resource) -> Result<()> + Sync) -> Result<()> {
        self.by_name = None;
        self.items.retain(|resource| !resource.node.is_null());
        self.add_work(self.items.iter().map(|resource| EDIT_STEPS + resource.weight / PASSED_PER_STEP).sum());
        if self.items.len() <= CHUNK {
            return self.items.iter_mut().try_for_each(edit);
        }
        let failure = self.items.par_iter_mut().with_min_len(CHUNK).find_map_first(|resource| edit(resource).err());
        failure.map_or(Ok(()), Err)
    }

    pub fn check_unique(&self) -> Result<()> {
        let mut seen = HashMap::with_capacity(self.items.len());
        let twin = |resource| Some(defined_twice(seen.insert(id_of(resource), resource)?, resource));
        self.iter().find_map(twin).map_or(Ok(()), Err)
    }
}

fn id_of(resource: &Resource) -> &Id {
    &resource.id
}

fn enter(by_name: &mut HashMap<Text, Vec<usize>>, index: usize, resource: &Resource) {
    for id in resource.ids() {
        let places = by_name.entry(id.name.clone()).or_default();
        if let Err(place) = places.binary_search(&index) {
            places.insert(place, index);
        }
    }
}

fn defined_twice(first: &Resource, second: &Resource) -> Diagnostic {
    let problem = second.error(format!("{} is there twice", second.id));
    match first.node.position {
        Some(other) if Some(other) != second.node.position => {
            problem.note(format!("the other one is from {other}")).hint("to change an object of a base, use a patch")
        }
        _ => problem.hint("its file is reached in two ways; list it once, or give each copy a prefix or a namespace"),
    }
}
