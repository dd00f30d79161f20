# A deletion with hooks, data and a protected object.
goal: delete
applied:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}
- {apiVersion: v1, kind: Service, metadata: {name: web, annotations: {argocd.argoproj.io/sync-wave: '1'}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: backup, annotations: {argocd.argoproj.io/hook: PreDelete}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: epitaph, annotations: {helm.sh/hook: post-delete}}}
