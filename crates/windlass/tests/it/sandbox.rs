//! `windlass sandbox`, and what its simulated node does on the real control plane.

mod lifecycle;
mod simulation;
