//! The transformers that are fields of a kustomization, in the order in which they run.

mod embedded;
pub mod images;
mod json_patch;
mod keyed_list;
pub mod metadata;
pub mod names;
pub mod patch;
pub mod path;
pub mod replacements;
pub mod strategic_merge;
pub mod value_add;

use rayon::prelude::*;

use super::Result;
use super::config::{Config, Use};
use super::fields::Word;
use super::layer::Context;
use super::resources::Resources;
use names::{Affix, Namespace};
use patch::Patch;

pub fn run(context: &Context, config: &Config, resources: &mut Resources) -> Result<()> {
    let mut run = Run { context, config, resources };
    run.patches()?;
    run.names()?;
    run.labels()?;
    run.last_edits()
}

struct Run<'a> {
    context: &'a Context<'a>,
    config: &'a Config,
    resources: &'a mut Resources,
}

impl Run<'_> {
    /// Runs a transformer, and notes it as the plugin of that name.
    fn step(&mut self, plugin: &str, edit: impl FnOnce(&mut Resources) -> Result<()>) -> Result<()> {
        edit(self.resources)?;
        self.context.build.metadata.trace(self.resources, || self.context.origin(plugin))
    }

    fn patches(&mut self) -> Result<()> {
        let context = self.context;
        let merges = context.fields.words("patchesStrategicMerge")?;
        if !merges.is_empty() {
            let apply = |all: &mut _| patch::apply_old_merges(context, &context.fields, &merges, &Word::default(), all);
            self.step("PatchStrategicMergeTransformer", apply)?;
        }
        let entries = context.fields.children("patches", "path patch target options")?;
        let patches: Vec<Result<Patch>> =
            entries.par_iter().with_min_len(4).map(|entry| Patch::read(context, entry)).collect();
        patches.into_iter().try_for_each(|patch| self.step("PatchTransformer", |all| patch?.apply(context.build, all)))
    }

    fn names(&mut self) -> Result<()> {
        let Context { build, fields, .. } = self.context;
        let config = self.config;
        let namespace = fields.word("namespace")?;
        if !namespace.is_empty() {
            self.step("NamespaceTransformer", |all| {
                Namespace::new(namespace).apply(build, config.specs(Use::Namespace), all)
            })?;
        }
        for (field, plugin, affix, of) in [
            ("namePrefix", "PrefixTransformer", Affix::Prefix, Use::Prefix),
            ("nameSuffix", "SuffixTransformer", Affix::Suffix, Use::Suffix),
        ] {
            let text = fields.word(field)?;
            if !text.is_empty() {
                self.step(plugin, |all| affix.apply(build, &text, config.specs(of), all))?;
            }
        }
        Ok(())
    }

    fn labels(&mut self) -> Result<()> {
        let fields = &self.context.fields;
        let config = self.config;
        let entries = fields.children("labels", "pairs includeSelectors includeTemplates fields")?;
        let common = fields.pairs("commonLabels")?;
        for entry in &entries {
            let pairs = entry.pairs("pairs")?;
            let specs = metadata::label_specs(entry, config)?;
            self.step("LabelTransformer", |all| metadata::set_pairs(&pairs, &specs, all))?;
        }
        if !entries.is_empty() || !common.is_empty() {
            self.step("LabelTransformer", |all| metadata::set_pairs(&common, config.specs(Use::CommonLabels), all))?;
        }
        let annotations = fields.pairs("commonAnnotations")?;
        if !annotations.is_empty() {
            self.step("AnnotationsTransformer", |all| {
                metadata::set_pairs(&annotations, config.specs(Use::Annotations), all)
            })?;
        }
        Ok(())
    }

    fn last_edits(&mut self) -> Result<()> {
        let context = self.context;
        let config = self.config;
        let fields = &context.fields;
        for entry in fields.children("patchesJson6902", "path patch target options")? {
            self.step("PatchJson6902Transformer", |all| patch::apply_old_json(context, &entry, "patch", all))?;
        }
        for entry in fields.children("replicas", "name count")? {
            self.step("ReplicaCountTransformer", |all| {
                metadata::set_replicas(&entry, config.specs(Use::Replicas), all)
            })?;
        }
        // All images go in one pass, though each is noted as a transformer.
        let entries =
            [fields.children("images", images::FIELDS)?, fields.children("imageTags", images::FIELDS)?].concat();
        images::apply(context.build, &entries, config.specs(Use::Images), self.resources)?;
        entries.iter().try_for_each(|_| self.step("ImageTagTransformer", |_| Ok(())))?;
        if !fields.list("replacements")?.is_empty() {
            self.step("ReplacementTransformer", |all| replacements::apply(context, fields, all))?;
        }
        Ok(())
    }
}
