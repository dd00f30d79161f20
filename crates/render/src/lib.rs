//! Turns sources into Kubernetes objects.
