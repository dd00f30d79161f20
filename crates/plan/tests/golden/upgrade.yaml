# An upgrade that updates, restarts, replaces, prunes and releases, and hides the values of a Secret.
options: {replaceImmutable: true}
applied:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {level: info}}
- {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: first-password}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: old}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}
- &service {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
- &hook {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}}
- &web
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec: {template: {spec: {containers: [{name: main, image: 'web:1', envFrom: [{secretRef: {name: login}}]}]}}}
manifests:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {level: debug}}
- {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: second-password}}
- *service
- *hook
- *web
