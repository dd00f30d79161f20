//! The object tree, object identity, YAML and JSON in and out, and source positions.
//!
//! Invariant: no I/O. Trees are copy-on-write, so a clone costs a reference count.

mod diagnostic;
mod json;
mod map;
mod node;
mod object;
mod open_type;
mod path;
mod position;
mod serde_impls;
mod spelling;
pub mod yaml;

pub use diagnostic::{Diagnostic, ErrorKind, Severity, nearest};
pub use ecow::{EcoString as Text, EcoVec};
pub use json::from_json;
pub use map::Map;
pub use node::{List, Node, Number, Value};
pub use object::{GroupKind, Object, ObjectId, api_version, decode_data};
pub use open_type::FieldType;
pub use path::{FieldPath, Segment};
pub use position::{FileName, Position};
