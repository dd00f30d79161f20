//! Reads the cluster, executes plans, and keeps the record and the lock.
