app:
    name: app
    namespace: shop
formatVersion: 1
goal: apply
looksAgain: true
manifests:
    public: ce9f1f4330409806742222c8bd089a37
    secret: fd5b024b3b836b5d7737ec8a46745a87
secretsPinned: true
steps:
    - action: hook
      file: install.yaml
      generateName: migrate-
      group: batch
      kind: Job
      line: 11
      name: migrate-ce9f1f4-presync-0
      namespace: shop
      notes:
        - deleted if the run succeeds
      phase: PreSync
      wave: 0
    - action: create
      file: install.yaml
      kind: Namespace
      line: 4
      name: other
      phase: Sync
      wave: 0
    - action: create
      file: install.yaml
      kind: Secret
      line: 9
      name: login
      namespace: shop
      phase: Sync
      repairs:
        - send stringData as data
      wave: 0
    - action: create
      file: install.yaml
      group: apiextensions.k8s.io
      kind: CustomResourceDefinition
      line: 5
      name: widgets.example.com
      phase: Sync
      wave: 0
    - action: create
      file: install.yaml
      group: example.com
      kind: Widget
      line: 3
      name: first
      namespace: other
      phase: Sync
      wave: 0
    - action: create
      file: install.yaml
      kind: Service
      line: 10
      name: web
      namespace: shop
      phase: Sync
      wave: 1
    - action: hook
      file: install.yaml
      group: batch
      kind: Job
      line: 16
      name: alarm
      namespace: shop
      phase: SyncFail
      wave: 0
summary:
    create: 5
    hook: 1
