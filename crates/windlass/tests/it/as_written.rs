//! Manifests arrive as they are written: any text, lists with repeated keys, variables, and every change.

mod beside_kubectl;
mod generate;
mod kept;
mod repeats;
mod variables;
