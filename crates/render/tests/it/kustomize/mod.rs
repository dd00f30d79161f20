//! The kustomize renderer, against the real kustomize.

mod corpus;
