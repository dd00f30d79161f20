//! Remembers where a secret value stands in an object's name.
//!
//! An object that has left the manifests may outlive the revision that knows the value. Only such objects are noted:
//! a name that is declared may hold the value by chance, and the record must not tell its readers so.

use std::collections::BTreeSet;

use windlass_manifest::ObjectId;

use crate::record::stored::Record;

/// The text that the ranges of [`crate::Entry::secret_ranges`] are about.
fn path_of(id: &ObjectId) -> String {
    format!("{}/{}", id.namespace, id.name)
}

impl Record {
    /// Notes where these values stand in the names of objects that are neither declared nor planned to be written.
    pub(crate) fn note_secrets_in_names(
        &mut self,
        secrets: &BTreeSet<String>,
        declared: &BTreeSet<ObjectId>,
        planned: &BTreeSet<ObjectId>,
    ) {
        for (id, entry) in &mut self.inventory {
            if declared.contains(id) {
                entry.secret_ranges.clear();
            } else if !planned.contains(id) {
                for secret in secrets {
                    if let Some(start) = path_of(id).find(secret) {
                        entry.secret_ranges.insert([start, start + secret.len()]);
                    }
                }
            }
        }
    }

    /// The secret values that stand in the names of the inventory, as far as runs have noted them.
    pub fn secrets_in_names(&self) -> BTreeSet<String> {
        let mut secrets = BTreeSet::new();
        for (id, entry) in &self.inventory {
            for [start, end] in &entry.secret_ranges {
                secrets.extend(path_of(id).get(*start..*end).filter(|secret| !secret.is_empty()).map(String::from));
            }
        }
        secrets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;

    #[test]
    fn a_value_is_known_from_the_stored_record_alone_and_a_damaged_range_is_passed_over() {
        let mut record = Record::default();
        for (namespace, name) in
            [("shop", "hook-k7wq2zmx"), ("t-p3vn8rcj", "web"), ("shop", "plain"), ("shop", "postgres-conf")]
        {
            record.inventory.insert(ObjectId::new("", "ConfigMap", namespace, name), Entry::default());
        }
        let secrets = ["k7wq2zmx", "p3vn8rcj", "nowhere1", "postgres"].map(String::from).into();
        let declared = [ObjectId::new("", "ConfigMap", "shop", "postgres-conf")].into();
        record.note_secrets_in_names(&secrets, &declared, &BTreeSet::new());
        let damaged = Entry { secret_ranges: [[3, 3], [5, 2], [1, 999]].into(), ..Entry::default() };
        record.inventory.insert(ObjectId::new("", "ConfigMap", "shop", "damaged"), damaged);

        let stored: Record = serde_json::from_value(serde_json::json!(record)).unwrap();
        assert_eq!(stored.secrets_in_names(), ["k7wq2zmx", "p3vn8rcj"].map(String::from).into());
    }
}
