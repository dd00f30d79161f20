//! Tests of the engine's API. Those that need a real API server are with the command line's, in `crates/windlass`.

mod send;
