//! Lists of a namespace that its apps share.
//!
//! A list is made after a few single requests that it would have spared. Once its size is known, it is made again only
//! when such requests have cost about as much as it will. So a thousand apps list their namespace once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Object, ObjectId, Text};
use windlass_plan::{APP_LABEL, RECORD_LABEL};

use super::copies::{Copied, Header};
use super::{RECENT, Span};
use crate::cluster::objects::METADATA_ONLY;
use crate::cluster::transport::{JSON, TOO_LARGE};
use crate::cluster::{Cluster, Collection};

/// The least number of single requests after which a list is made.
const FEWEST_REQUESTS: usize = 2;
/// This many bytes of a list cost the server and the client about as much as one single request.
const BYTES_PER_REQUEST: usize = 64 << 10;
/// A list is given up at this size, and its objects are read one by one.
const MOST_BYTES: usize = 16 << 20;
/// No further list is made while those of a cluster hold this much.
const MOST_BYTES_IN_ALL: usize = 64 << 20;

/// Which objects of a collection a shared list has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Selection {
    AppObjects,
    Records,
    Keys,
    /// The names of all objects. Only this list shows that an object does not exist, since a label can be removed.
    Names,
}

impl Selection {
    fn query(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::AppObjects => Some(("labelSelector", APP_LABEL)),
            Self::Records => Some(("labelSelector", RECORD_LABEL)),
            Self::Keys => Some(("fieldSelector", "type=windlass.dev/key")),
            Self::Names => None,
        }
    }
}

/// A list that is under way or has arrived. Its content is `None` if it has failed.
struct List<T> {
    asked_at: Instant,
    content: OnceCell<Option<T>>,
}

impl<T> List<T> {
    fn new() -> Arc<Self> {
        Arc::new(Self { asked_at: Instant::now(), content: OnceCell::new() })
    }
}

struct Items {
    /// The JSON of each object by its name. A list of names has none.
    by_name: BTreeMap<Text, Option<Box<RawValue>>>,
    span: Span,
}

/// What is known of one selection of one collection.
#[derive(Default)]
struct Slot {
    list: Option<Arc<List<Items>>>,
    /// When each of the recent single requests was made that a new list would have spared.
    requests: Vec<Instant>,
    /// The size of the last list.
    bytes: usize,
}

impl Slot {
    fn is_worth_listing(&mut self) -> bool {
        self.requests.retain(|made_at| made_at.elapsed() < RECENT);
        self.bytes < MOST_BYTES && self.requests.len() >= FEWEST_REQUESTS.max(self.bytes / BYTES_PER_REQUEST)
    }
}

type Key = (Collection, Selection);

fn bytes_held(slots: &HashMap<Key, Slot>) -> usize {
    slots.values().filter(|slot| slot.list.is_some() && slot.bytes < MOST_BYTES).map(|slot| slot.bytes).sum()
}

#[derive(Default)]
pub(super) struct SharedLists {
    slots: Mutex<HashMap<Key, Slot>>,
    /// The autoscalers of each namespace. Every app would list all of them, so these lists are always worth sharing.
    autoscalers: Mutex<HashMap<Text, Arc<List<Vec<Object>>>>>,
}

impl SharedLists {
    /// Drops the list of autoscalers that would lack a write to the object `id`.
    pub fn outdate(&self, id: &ObjectId) {
        if id.is("autoscaling", "HorizontalPodAutoscaler") {
            self.autoscalers.lock().remove(&id.namespace);
        }
    }
}

impl Cluster {
    /// Counts a request that a list of `selection` would have spared.
    pub(crate) fn count_request(&self, collection: Collection, selection: Selection) {
        if self.reuse.shares_lists {
            let mut slots = self.answers().lists.slots.lock();
            slots.entry((collection, selection)).or_default().requests.push(Instant::now());
        }
    }

    /// Finds an object in the shared list of `selection`, or its absence in the shared list of names.
    pub(super) async fn find_in_lists(&self, id: &ObjectId, version: &str, selection: Selection) -> Option<Copied> {
        if let Some(list) = self.shared_list((Collection::of(id, version), selection)).await
            && let Some(Some(items)) = list.content.get()
            && let Some(Some(json)) = items.by_name.get(&id.name)
        {
            return Some(Copied::new(version, Some(json.get().as_bytes()), items.span));
        }
        let names = self.shared_list((Collection::of(id, version), Selection::Names)).await?;
        let names = names.content.get()?.as_ref()?;
        (!names.by_name.contains_key(&id.name)).then(|| Copied::new(version, None, names.span))
    }

    /// Whether a shared list shows that no name in the collection starts with `prefix`.
    pub(crate) async fn is_known_to_lack(&self, collection: Collection, prefix: &str) -> bool {
        let Some(list) = self.shared_list((collection, Selection::Names)).await else { return false };
        let Some(Some(names)) = list.content.get() else { return false };
        let mut from_prefix = names.by_name.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.next().is_none_or(|(name, _)| !name.starts_with(prefix))
    }

    /// Returns a list that the handle may reuse, once it has arrived. It is made if that has become worth its cost.
    async fn shared_list(&self, key: Key) -> Option<Arc<List<Items>>> {
        if !self.reuse.shares_lists {
            return None;
        }
        let list = {
            let mut slots = self.answers().lists.slots.lock();
            let slot = slots.get_mut(&key)?;
            if slot.list.as_ref().is_none_or(|list| !self.reuse.is_recent(list.asked_at)) {
                if !slot.is_worth_listing() || bytes_held(&slots) >= MOST_BYTES_IN_ALL {
                    return None;
                }
                let slot = slots.get_mut(&key)?;
                slot.requests.clear();
                slot.list = Some(List::new());
                tokio::spawn(self.clone().drop_when_old(key.clone()));
            }
            slots.get(&key)?.list.clone()?
        };
        list.content.get_or_init(|| self.fetch_items(&key, list.asked_at)).await;
        Some(list)
    }

    async fn fetch_items(&self, key: &Key, asked_at: Instant) -> Option<Items> {
        let (collection, selection) = key;
        let has_content = *selection != Selection::Names;
        let condense = |json: Box<RawValue>| {
            let header: Header = serde_json::from_str(json.get()).unwrap_or_default();
            (header.metadata.name, json.get().len(), has_content.then_some(json))
        };
        let accept = if has_content { JSON } else { METADATA_ONLY };
        let listed = self.list_items(accept, collection, selection.query().as_slice(), MOST_BYTES, condense).await;
        if let Some(slot) = self.answers().lists.slots.lock().get_mut(key) {
            slot.bytes = match &listed {
                Ok((items, _)) => items.iter().map(|(_, bytes, _)| bytes).sum(),
                Err(rejection) if rejection.code == TOO_LARGE => MOST_BYTES,
                Err(_) => 0,
            };
        }
        let by_name: BTreeMap<_, _> = listed.ok()?.0.into_iter().map(|(name, _, json)| (name, json)).collect();
        // An item whose name cannot be read would look absent.
        (!by_name.contains_key("")).then(|| Items { by_name, span: Span::since(asked_at) })
    }

    /// Frees the memory of a list that can no longer be reused.
    async fn drop_when_old(self, key: Key) {
        sleep(RECENT).await;
        if let Some(slot) = self.answers().lists.slots.lock().get_mut(&key) {
            slot.list.take_if(|list| list.asked_at.elapsed() >= RECENT);
        }
    }

    /// Lists the autoscalers of a namespace, once for all apps that ask. The result is `None` if the caller has to list them.
    pub(super) async fn shared_autoscalers(&self, collection: &Collection) -> Option<Vec<Object>> {
        if !self.reuse.shares_lists {
            return None;
        }
        let list = {
            let mut lists = self.answers().lists.autoscalers.lock();
            if lists.get(&collection.namespace).is_none_or(|list| !self.reuse.is_recent(list.asked_at)) {
                lists.retain(|_, list| list.asked_at.elapsed() < RECENT);
                lists.insert(collection.namespace.clone(), List::new());
            }
            lists.get(&collection.namespace)?.clone()
        };
        let fetch = || async { Some(self.list(collection, None).await.ok()?.objects) };
        list.content.get_or_init(fetch).await.clone()
    }
}
