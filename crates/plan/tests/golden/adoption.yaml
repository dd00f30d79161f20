# A take-over from Helm, from Argo CD and from kubectl.
options: {takeOver: true}
foreign:
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: helm
    labels: {app.kubernetes.io/managed-by: Helm}
    annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: shop}
  data: {level: info}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: argo, annotations: {argocd.argoproj.io/tracking-id: 'shop:/ConfigMap:shop/argo'}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kubectl}, data: {level: info}}
manifests:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: helm}, data: {level: info}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: argo}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kubectl}, data: {level: debug}}
