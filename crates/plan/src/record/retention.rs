//! Which revisions a record keeps, and which it gives up first.

use crate::record::stored::Record;

/// How many revisions are kept, unless `--history-max` says otherwise.
const KEPT_REVISIONS: u32 = 10;

impl Record {
    /// Forgets the oldest revisions beyond `limit` that no way back depends on. A limit of 0 keeps all.
    pub(crate) fn trim_history(&mut self, limit: Option<u32>) {
        let limit = limit.unwrap_or(KEPT_REVISIONS) as usize;
        let spared = self.last_healthy().map(|revision| revision.number);
        let mut excess = if limit == 0 { 0 } else { self.kept().count().saturating_sub(limit) };
        self.history.retain(|revision| {
            if excess == 0 || Some(revision.number) == spared {
                return true;
            }
            excess -= 1;
            false
        });
    }

    /// The revisions that may make room under a quota, in the order in which they do.
    ///
    /// The last completed one is never among them. The pending one is only if another `is_beginning` in its place.
    pub fn spare_revisions(&self, is_beginning: bool) -> Vec<u64> {
        let replaced = self.pending.iter().filter(|_| is_beginning);
        let mut spare: Vec<_> = self.history.iter().chain(replaced).map(|revision| revision.number).collect();
        let last_healthy = self.last_healthy().map(|revision| revision.number);
        spare.sort_by_key(|number| Some(*number) == last_healthy);
        spare
    }
}
