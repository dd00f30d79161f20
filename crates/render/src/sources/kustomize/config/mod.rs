//! Which fields each transformer edits, and which fields refer to other objects by name.

mod crds;
mod defaults;
pub mod field_spec;

use std::sync::{Arc, LazyLock};

use windlass_manifest::Node;

use super::fields::{Fields, Rules};
use super::resource::Gvk;
use super::sort::Order;
use super::{Result, selector};
pub use crds::from_crds;
pub use field_spec::{FieldSpec, Leaf};

const FIELDS: &str = "namePrefix nameSuffix namespace commonLabels labels templateLabels commonAnnotations \
    varReference images replicas nameReference";

/// The lists of a configuration, in the order of [`FIELDS`].
#[derive(Clone, Copy)]
pub enum Use {
    Prefix,
    Suffix,
    Namespace,
    CommonLabels,
    Labels,
    TemplateLabels,
    Annotations,
    Vars,
    Images,
    Replicas,
}

/// The fields that name an object of one kind.
#[derive(Clone, PartialEq)]
pub struct Reference {
    pub target: Gvk,
    pub referrers: Vec<FieldSpec>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Config {
    specs: [Vec<FieldSpec>; Use::Replicas as usize + 1],
    pub references: Vec<Reference>,
    includes_builtin: bool,
}

impl Config {
    pub fn builtin() -> &'static Arc<Self> {
        static BUILTIN: LazyLock<Arc<Config>> = LazyLock::new(|| Arc::new(defaults::config().sorted()));
        &BUILTIN
    }

    pub fn read(document: &Node) -> Result<Self> {
        let fields = Fields::new(document, Rules::Configuration, FIELDS)?;
        let mut config = Self::default();
        for (specs, name) in config.specs.iter_mut().zip(FIELDS.split(' ')) {
            *specs = FieldSpec::read_all(&fields, name)?;
        }
        for entry in fields.children("nameReference", "group version kind fieldSpecs")? {
            let referrers = FieldSpec::read_all(&entry, "fieldSpecs")?;
            config.references.push(Reference { target: selector::read_gvk(&entry)?, referrers });
        }
        Ok(config.sorted())
    }

    pub fn specs(&self, of: Use) -> &[FieldSpec] {
        &self.specs[of as usize]
    }

    fn is_empty(&self) -> bool {
        self.references.is_empty() && self.specs.iter().all(Vec::is_empty)
    }

    /// Adds what is new in `other`. Most layers have only the built-in configuration, and pay nothing.
    pub fn absorb(self: &mut Arc<Self>, other: &Arc<Self>) -> Result<()> {
        let is_builtin = Arc::ptr_eq(other, Self::builtin());
        if (is_builtin && self.includes_builtin) || other.is_empty() {
            return Ok(());
        }
        if self.is_empty() && is_builtin {
            *self = other.clone();
            return Ok(());
        }
        let mut merged = Self::clone(self);
        merged.includes_builtin |= other.includes_builtin;
        for (specs, incoming) in merged.specs.iter_mut().zip(&other.specs) {
            field_spec::merge(specs, incoming)?;
        }
        for incoming in &other.references {
            match merged.references.iter_mut().find(|known| known.target == incoming.target) {
                Some(known) => field_spec::merge(&mut known.referrers, &incoming.referrers)?,
                None => merged.references.push(incoming.clone()),
            }
        }
        *self = Arc::new(merged.sorted());
        Ok(())
    }

    /// The order decides which of two overlapping specs survives a merge, and which kind a name refers to first.
    fn sorted(mut self) -> Self {
        let order = Order::default();
        for specs in &mut self.specs {
            specs.sort_by_cached_key(|spec| order.key(&spec.gvk));
        }
        self.references.sort_by_cached_key(|reference| order.key(&reference.target));
        self
    }
}
