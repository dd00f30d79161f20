//! What a project says of an app beside its manifests.

use std::collections::HashMap;
use std::sync::Arc;

use windlass_manifest::ObjectId;

use crate::input::mirror::Mirror;
use crate::record::management::Management;
use crate::record::marks::App;

/// The project's part in the plan of one app.
///
/// A run that has none, such as a rollback, keeps what the record says and leaves the mirrors as they are.
#[derive(Clone)]
pub struct ProjectContext {
    pub management: Management,
    pub mirrors: Vec<Mirror>,
    pub neighbours: Neighbours,
    /// The apps on this cluster that the project is about to delete. Any other may take their objects.
    pub departed: Vec<App>,
    /// The app prunes only with `--confirm-prune`, so the plan names what stays without that.
    pub prunes_if_confirmed: bool,
}

impl ProjectContext {
    /// A context that says nothing of other apps.
    pub fn new(management: Management, mirrors: Vec<Mirror>) -> Self {
        Self {
            management,
            mirrors,
            neighbours: Neighbours::default(),
            departed: Vec::new(),
            prunes_if_confirmed: false,
        }
    }
}

/// The objects that the project's apps declare on one cluster, their records too, each with the app that does.
pub type Neighbours = Arc<HashMap<ObjectId, App>>;
