#![cfg(test)]

mod kustomize;
