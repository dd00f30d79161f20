//! Order, hooks, ownership, prune, checksums and health rules.

pub mod health;
