//! JSON patch (RFC 6902): applying one to a tree, and making the one that is sent to the API server.

mod apply;
mod between;
mod encode;

pub use apply::{Cause, Error, apply};
pub use between::between;
pub use encode::encode;
