//! Whole objects as they may be shown: one by itself, or two versions of it for a line diff.

use windlass_manifest::{FieldPath, Node, Object, ObjectId};
use windlass_merge::{Change, Schema};

use super::{HIDDEN, Redactor, value_at};
use crate::input::manifests::Manifests;
use crate::record::inventory::Entry;
use crate::record::marks::KUBECTL_LAST_APPLIED;

/// A side of a line diff.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Before,
    After,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
        }
    }
}

impl Redactor {
    /// This redactor, knowing all the secret values of these stored revisions too.
    pub fn learning_revisions(&self, all: &[Manifests]) -> Self {
        // What was applied differs from its manifest where a chart has made a password at random.
        let objects = all.iter().flat_map(|manifests| manifests.objects.iter().chain(manifests.applied.values()));
        let values = all.iter().flat_map(|it| it.secret_values.iter().chain(it.charts.secrets()));
        self.learning(objects).knowing(values)
    }

    /// This redactor, knowing too what stands where the record says that secret values were written.
    pub fn knowing_written<'a>(self, written: impl IntoIterator<Item = (&'a Entry, &'a Object)>) -> Self {
        let values = |(entry, live): (&'a Entry, &'a Object)| {
            entry.secret_fields.iter().filter_map(|place| value_at(live, place))
        };
        self.knowing_scalars(written.into_iter().flat_map(values))
    }

    /// The object with every secret value masked, and without what only tools read.
    pub fn show(&self, object: &Object) -> Node {
        self.mask(&object.id(), &FieldPath::default(), &without_bookkeeping(object))
    }

    /// Two versions of one object, masked. Hidden values that differ are told apart.
    pub fn show_both(&self, before: &Object, after: &Object) -> [Node; 2] {
        let [before, after] = [before, after].map(without_bookkeeping);
        let changes = windlass_merge::diff(&before, &after, &Schema::builtin(after.api_version(), after.kind()));
        [(&before, Side::Before), (&after, Side::After)]
            .map(|(object, side)| self.side_of_diff(&object.id(), object, changes.iter(), side))
    }

    /// One side of the diff that has these `changes`.
    pub(crate) fn side_of_diff<'a>(
        &self,
        id: &ObjectId,
        content: &Node,
        changes: impl Iterator<Item = &'a Change>,
        side: Side,
    ) -> Node {
        let mut masked = self.mask(id, &FieldPath::default(), content);
        for change in changes {
            let Some(value) = change.path.find_mut(&mut masked) else { continue };
            let old = self.mask_old(id, change);
            if old == self.mask_new(id, change) {
                *value = format!("{} ({})", value.as_str().unwrap_or(HIDDEN), side.name()).into();
            } else if let Some(old) = old.filter(|old| side == Side::Before && old.as_str().is_some()) {
                *value = old;
            }
        }
        masked
    }

    /// The value after a change, as it may be shown.
    pub(crate) fn mask_new(&self, id: &ObjectId, change: &Change) -> Option<Node> {
        change.new.as_ref().map(|new| self.mask(id, &change.path, new))
    }
}

fn without_bookkeeping(object: &Object) -> Object {
    let mut object = object.clone();
    object.remove_at(&["metadata", "managedFields"]);
    object.remove_at(&["metadata", "annotations", KUBECTL_LAST_APPLIED]);
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_changed_secret_differs_in_a_diff_and_shows_neither_value() {
        let secret = |password: &str| -> Object {
            let metadata = json!({"name": "db", "annotations": {KUBECTL_LAST_APPLIED: password, "note": password}});
            let data = json!({"password": password, "user": "same-on-both-sides"});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}).into()
        };
        let (old, new) = (secret("k7wq2zmx-old"), secret("p3vn8rcj-new"));
        let [before, after] = Redactor::default().learning([&old, &new]).show_both(&old, &new);
        assert_ne!(before.at(&["stringData", "password"]), after.at(&["stringData", "password"]));
        assert_eq!(before.at(&["stringData", "user"]), after.at(&["stringData", "user"]));
        let text = before.to_json() + &after.to_json();
        assert!(["k7wq2zmx", "p3vn8rcj", "same-on", "last-applied"].iter().all(|it| !text.contains(it)), "{text}");
    }
}
