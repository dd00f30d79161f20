//! Rebuilds a lost record from the marks on the app's objects.

use windlass_manifest::Object;

use crate::input::kinds::is_namespace;
use crate::record::claims::claim_of;
use crate::record::digest::AppKey;
use crate::record::inventory::Entry;
use crate::record::marks::{ADOPTED_IN, App, HOOK_RUN};
use crate::record::stored::{Record, Revision};

impl App {
    /// Whether the object shows that the app has had a record.
    ///
    /// Its own namespace is made before the record. Hooks, and objects that are being deleted, outlast a deletion.
    pub fn is_evidenced_by(&self, live: &Object) -> bool {
        let is_own_namespace = is_namespace(&live.id()) && live.name() == self.namespace;
        self.has_marked(live) && !is_own_namespace && !is_hook(live) && !live.is_terminating()
    }
}

fn is_hook(live: &Object) -> bool {
    live.annotation(HOOK_RUN).is_some()
}

impl Record {
    /// The record of an app that has lost it, or None if nothing shows that the app has had one.
    ///
    /// `objects` may have its marks; their metadata is enough. `stored` are the revisions whose manifests are left. How
    /// those have ended is not known, so none becomes the last or the pending one.
    pub fn rebuilt(app: &App, objects: &[Object], stored: Vec<Revision>, key: &AppKey) -> Option<Self> {
        let mut record = Self { history: stored, ..Self::default() };
        for live in objects {
            let mirror = live.namespace() == app.namespace && claim_of(&app.name, live).is_some();
            if mirror || app.has_marked(live) {
                // If the revisions are lost too, their numbers begin anew.
                let adopted_in = live.annotation(ADOPTED_IN).and_then(|number| number.parse::<u64>().ok());
                let adopted_in = adopted_in.map(|number| number.min(record.next_number()));
                record
                    .inventory
                    .insert(live.id(), Entry { hook: is_hook(live), mirror, adopted_in, ..Entry::default() });
            }
        }
        let mut evidence = objects.iter().filter(|live| app.is_evidenced_by(live)).peekable();
        let has_begun = !record.history.is_empty() && record.inventory.values().any(|entry| entry.hook || entry.mirror);
        if evidence.peek().is_none() && !has_begun {
            return None;
        }
        // If the namespace was deleted with all in it, so was what the install hooks had set up.
        let has_key = matches!(key, AppKey::Stored(_));
        record.installed = evidence.any(|live| has_key || !live.namespace().is_empty());
        Some(record)
    }
}
