//! Schemas, three-way merge, JSON patch and field-level diff.
