//! Schemas, three-way merge, JSON patch and field-level diff.
//!
//! Invariant: no I/O, and no message quotes a value.

pub mod json_patch;
mod schema;

pub use schema::{ListType, OpenApi, OpenApiError, PatchStrategy, Schema};
