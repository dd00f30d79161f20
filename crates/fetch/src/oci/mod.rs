//! Manifests in OCI artifacts.
//!
//! A [`Source`] is resolved to a digest once. All that follows goes by that digest: `cosign` verifies it, and `pull`
//! fetches it and has `unpack` write it into the user's cache. The other way, `pack` reads a directory, and `push`
//! sends it. `registry` makes the requests of both, over a `connection` that `login` gives its authorization.
//!
//! Invariant: nothing is used whose size and digest have not been checked.
//! Invariant: credentials go to the registry, and to the server that it names for tokens, and nowhere else.

mod connection;
mod cosign;
mod login;
mod manifest;
mod name;
mod pack;
mod pull;
mod push;
mod registry;
mod unpack;

pub use cosign::PublicKey;
pub use name::Repository;
pub use pack::Contents;
pub use pull::{Selection, Source, Wanted};
pub use push::push;

/// The most that an artifact may hold, both packed and unpacked.
const MAX_BYTES: u64 = 256 << 20;
/// The most files and directories that an artifact may hold.
const MAX_ENTRIES: usize = 100_000;

fn too_large() -> String {
    format!("it is beyond the limit of {} MiB, or of {MAX_ENTRIES} files and directories", MAX_BYTES >> 20)
}
