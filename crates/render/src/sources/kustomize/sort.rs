//! The order of the output.

use windlass_manifest::Text;

use super::Result;
use super::fields::Fields;
use super::resource::{Gvk, Resource};

const FIRST: &str = "Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount PodSecurityPolicy \
    Role ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret Endpoints Service LimitRange PriorityClass \
    PersistentVolume PersistentVolumeClaim Deployment StatefulSet CronJob PodDisruptionBudget";
const LAST: &str = "MutatingWebhookConfiguration ValidatingWebhookConfiguration";

pub enum Order {
    Loaded,
    ByKind { first: Vec<Text>, last: Vec<Text> },
}

impl Default for Order {
    fn default() -> Self {
        let kinds = |list: &str| list.split(' ').map(Text::from).collect();
        Self::ByKind { first: kinds(FIRST), last: kinds(LAST) }
    }
}

pub fn options<'a>(kustomization: &Fields<'a>) -> Result<Option<Fields<'a>>> {
    kustomization.child("sortOptions", "order legacySortOptions")
}

impl Order {
    pub fn read(kustomization: &Fields, keep_order: bool) -> Result<Self> {
        let Some(options) = options(kustomization)? else {
            return Ok(if keep_order { Self::Loaded } else { Self::default() });
        };
        let order = options.word("order")?;
        match (&*order, options.child("legacySortOptions", "orderFirst orderLast")?) {
            ("fifo", None) => Ok(Self::Loaded),
            ("legacy", None) => Ok(Self::default()),
            ("legacy", Some(lists)) => {
                let kinds = |name| lists.words(name).map(|words| words.into_iter().map(|word| word.text).collect());
                Ok(Self::ByKind { first: kinds("orderFirst")?, last: kinds("orderLast")? })
            }
            ("fifo", Some(lists)) => Err(lists
                .error("`sortOptions.legacySortOptions` is set, but the order is `fifo`")
                .hint("set `order: legacy`, or remove the lists")),
            _ => Err(order.error("`sortOptions.order` must be `fifo` or `legacy`")),
        }
    }

    pub fn sort(&self, resources: &mut [Resource]) {
        if matches!(self, Self::Loaded) {
            return;
        }
        resources.sort_by_cached_key(|resource| {
            (self.key(&resource.id.gvk), [or(&resource.namespace(), "~X"), or(&resource.id.name, "~N")].join("|"))
        });
        // The real Namespace goes before kinds of its name in other groups.
        for run in resources.chunk_by_mut(|a, b| a.id.gvk.kind == "Namespace" && b.id.gvk.kind == "Namespace") {
            run.sort_by_key(|resource| !resource.id.gvk.group.is_empty());
        }
    }

    pub fn key(&self, gvk: &Gvk) -> (isize, String) {
        let rank = match self {
            Self::Loaded => 0,
            Self::ByKind { first, last } => {
                let place = |kinds: &[Text]| kinds.iter().rposition(|kind| *kind == gvk.kind).map(|at| at as isize);
                place(last).map(|at| at + 1).or_else(|| Some(place(first)? - first.len() as isize)).unwrap_or(0)
            }
        };
        (rank, [or(&gvk.group, "~G"), or(&gvk.version, "~V"), or(&gvk.kind, "~K")].join("_"))
    }
}

fn or<'a>(text: &'a str, stand_in: &'a str) -> &'a str {
    if text.is_empty() { stand_in } else { text }
}
