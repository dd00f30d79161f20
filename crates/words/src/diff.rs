//! An object's two versions as a unified diff.

use std::time::Duration;

use similar::TextDiff;
use windlass_manifest::{Node, ObjectId, yaml};

/// After this long, the search for the shortest diff settles for a longer one.
const SEARCH_TIME: Duration = Duration::from_secs(2);

/// One side of a diff.
pub struct Side<'a> {
    /// The directory that the side's file is shown in.
    pub directory: String,
    /// It is `None` if the object does not exist on this side.
    pub object: &'a Option<Node>,
}

pub fn unified(id: &ObjectId, old: &Side, new: &Side) -> String {
    let ObjectId { group, kind, namespace, name } = id;
    let parts = [group, kind, namespace, name].map(|part| part.as_str()).into_iter().filter(|part| !part.is_empty());
    let file = parts.collect::<Vec<_>>().join(".");
    let [(old, old_name), (new, new_name)] = [old, new].map(|side| match side.object {
        Some(object) => (yaml::write_all([object]), format!("{}/{file}", side.directory)),
        None => (String::new(), "/dev/null".into()),
    });
    let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(&old, &new);
    diff.unified_diff().header(&old_name, &new_name).to_string()
}
