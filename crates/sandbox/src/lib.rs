//! A local, real Kubernetes control plane with a simulated node.
