# Several problems at once, each with its place and its way out.
foreign:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: flux, labels: {kustomize.toolkit.fluxcd.io/name: apps}}}
applied:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {level: info}}
manifests:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {level: debug}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: flux}}
- {apiVersion: v1, kind: Servise, metadata: {name: web}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: nowhere}}
