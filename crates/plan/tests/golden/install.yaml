# A first install with hooks, waves, a namespace that does not exist yet, and a CRD with an instance.
manifests:
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: other}}
- {apiVersion: v1, kind: Namespace, metadata: {name: other}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true}]}
- {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: open-sesame}}
- {apiVersion: v1, kind: Service, metadata: {name: web, annotations: {argocd.argoproj.io/sync-wave: '1'}}}
- apiVersion: batch/v1
  kind: Job
  metadata:
    generateName: migrate-
    annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded}
- {apiVersion: batch/v1, kind: Job, metadata: {name: alarm, annotations: {argocd.argoproj.io/hook: SyncFail}}}
