//! A local, real Kubernetes control plane with a simulated node.
//!
//! A sandbox is a directory and five background processes: etcd, the API server, the controller manager, the
//! scheduler and the simulated [`node`].
//!
//! Invariant: its one TCP port is the API server's, on loopback. All else talks over Unix sockets in the directory.
//! Invariant: only processes that it started are signalled, and only a directory that it marked is deleted.
//! Invariant: the user's kubeconfig is neither read nor written.

mod control_plane;
mod credentials;
mod directory;
mod error;
mod guard;
mod lifecycle;
pub mod node;
mod process;
mod programs;

pub use credentials::KeyAndCertificate;
pub use error::Error;
pub use guard::{Guard, keep_guard};
pub use lifecycle::{Progress, Sandbox, down, up};
pub use programs::{Programs, Sources, default_dir};
