//! Git repositories, through the `git` program, which brings the user's credential helpers and SSH set-up with it.
//!
//! `program` runs git, and `transfer` fetches with it. A [`Repository`] follows one reference for as long as the
//! process runs, and keeps its commits in a `store`. A [`Source`] is checked out once, into the user's cache. `local`
//! asks about a clone that the user has made, and `earlier` compares that with one of its commits.
//!
//! Invariant: a checkout holds the commit's files and nothing of git's own, so no render can reach a credential.

mod cache;
mod description;
mod earlier;
mod listing;
mod local;
mod program;
mod repository;
mod store;
mod submodules;
mod transfer;

pub use cache::Source;
pub use description::Description;
pub use earlier::{Earlier, EarlierFiles, Was};
pub use local::{Remotes, abbreviate, commit_of, description_of, ignored_in, place_of, remotes_of};
pub use repository::Repository;
