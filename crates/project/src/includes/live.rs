//! The objects of clusters that included documents have read, such as the ConfigMap of a variable.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use windlass_import::Live;
use windlass_manifest::{Node, Object, ObjectId};

use crate::Clusters;

/// A context, and an object in its cluster.
type Key = (Option<String>, ObjectId);
/// What counts of an object. It is `None` if the object could not be read, and null if there is none.
type Content = Option<Node>;

/// Reads such objects, and remembers what each held. Clones share that.
#[derive(Clone)]
pub struct LiveInputs {
    clusters: Clusters,
    runtime: Handle,
    read: Arc<Mutex<BTreeMap<Key, Content>>>,
}

impl LiveInputs {
    pub(super) fn new(clusters: &Clusters) -> Self {
        Self { clusters: clusters.clone(), runtime: Handle::current(), read: Arc::default() }
    }

    /// Whether any of them is now different, so that the includes would give other apps.
    ///
    /// One that cannot be read just now counts as unchanged, since the last reading knows more than a new one would.
    pub async fn have_changed(&self) -> bool {
        let read = self.read.lock().clone();
        for ((context, id), before) in read {
            let now = content(&self.fetch(context.as_deref(), &id).await);
            if now.is_some() && now != before {
                return true;
            }
        }
        false
    }

    async fn fetch(&self, context: Option<&str>, id: &ObjectId) -> Result<Option<Object>, String> {
        let cluster = self.clusters.get(context).await;
        let cluster = cluster.map_err(|why| format!("the cluster cannot be asked: {}", why.message))?;
        if !cluster.catalog().kinds.contains_key(&id.group_kind()) {
            return Ok(None);
        }
        cluster.read(id).await.map_err(|why| format!("in the cluster it {why}"))
    }
}

impl Live for LiveInputs {
    fn read(&self, context: Option<&str>, id: &ObjectId) -> Result<Option<Object>, String> {
        let answer = self.runtime.block_on(self.fetch(context, id));
        self.read.lock().insert((context.map(Into::into), id.clone()), content(&answer));
        answer
    }
}

fn content(answer: &Result<Option<Object>, String>) -> Content {
    let Some(object) = answer.as_ref().ok()? else { return Some(Node::default()) };
    Some(Vec::from_iter(["data", "spec"].iter().filter_map(|field| object.get(field).cloned())).into())
}
