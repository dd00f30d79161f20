app:
    name: app
    namespace: shop
formatVersion: 1
goal: apply
manifests:
    public: 8164dac7d27892df764dc74e5cb861df
options:
    takeOver: true
secretsPinned: true
steps:
    - action: adopt
      base: b514870a421c79d960194dd4fd8c58e0
      changes:
        - old: shop:/ConfigMap:shop/argo
          path: metadata.annotations["argocd.argoproj.io/tracking-id"]
      file: adoption.yaml
      kind: ConfigMap
      line: 15
      name: argo
      namespace: shop
      notes:
        - taken over from Argo CD's application shop
      phase: Sync
      repairs:
        - remove metadata.annotations["argocd.argoproj.io/tracking-id"], which an apply alone would leave behind
      wave: 0
    - action: adopt
      base: 34a98fd6d1f5a486d3ed6f797aee78c6
      changes:
        - old: shop
          path: metadata.annotations["meta.helm.sh/release-name"]
        - old: shop
          path: metadata.annotations["meta.helm.sh/release-namespace"]
        - old: Helm
          path: metadata.labels["app.kubernetes.io/managed-by"]
      file: adoption.yaml
      kind: ConfigMap
      line: 14
      name: helm
      namespace: shop
      phase: Sync
      repairs:
        - remove metadata.annotations["meta.helm.sh/release-name"], which an apply alone would leave behind
        - remove metadata.annotations["meta.helm.sh/release-namespace"], which an apply alone would leave behind
        - remove metadata.labels["app.kubernetes.io/managed-by"], which an apply alone would leave behind
      wave: 0
    - action: adopt
      base: 65dd5c997509cc637e37275bb316b412
      changes:
        - new: debug
          old: info
          path: data.level
      file: adoption.yaml
      kind: ConfigMap
      line: 16
      name: kubectl
      namespace: shop
      phase: Sync
      wave: 0
summary:
    adopt: 3
warnings:
    - hint: once each of those is adopted or deleted, retire the release with `kubectl delete secret -n shop -l owner=helm,name=shop`
      message: objects of the Helm release shop are adopted, and `helm uninstall` would still delete them
      notes:
        - its other objects stay; `helm get manifest shop -n shop` lists them
      severity: warning
