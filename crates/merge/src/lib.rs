//! Schemas, three-way merge, JSON patch and field-level diff. `docs/reference/merge.md` has the rules.
//!
//! A manifest goes through [`prepare`], then [`reconcile`] says what the live object should become, and whether
//! a plain server-side apply gets there.
//!
//! Invariant: no I/O, and no message quotes a value.

mod diff;
mod findings;
pub mod json_patch;
mod keys;
mod ownership;
mod prepare;
mod reconcile;
mod schema;
mod siblings;
mod stored;
mod three_way;
mod validate;
mod view;

pub use diff::{Change, diff};
pub use findings::{Problem, Repair, RepairKind};
pub use ownership::{FIELD_MANAGER, Maturity, is_folded_manager, managers, managers_of, maturity, settle_ownership};
pub use prepare::{Nulls, Prepared, fields_with_repeats, prepare};
pub use reconcile::{Inputs, Reconciled, reconcile};
pub use schema::{ListType, OpenApi, OpenApiError, PatchStrategy, Schema};
pub use stored::compare_quantities;
pub use stored::size::{managed_fields_size, stored_size};
pub use three_way::{conflicts, three_way};
pub use validate::{overflows, validate};
pub use view::declared_view;

/// The annotation in which kubectl keeps the manifest that it last applied.
pub const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
