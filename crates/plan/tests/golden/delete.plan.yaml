app:
    name: app
    namespace: shop
formatVersion: 1
goal: delete
manifests:
    public: 423bfa5bb80fac162d269bec3d031b6b
secretsPinned: true
steps:
    - action: hook
      file: delete.yaml
      group: batch
      kind: Job
      line: 9
      name: backup
      namespace: shop
      phase: PreDelete
      wave: 0
    - action: delete
      base: 125e8e2550ce94fa8049e7eac24b21dc
      kind: Service
      name: web
      namespace: shop
      phase: Prune
      wave: 1
    - action: release
      base: ceb395cb16d063ab4c025cf07965c3b4
      kind: PersistentVolumeClaim
      name: data
      namespace: shop
      notes:
        - it holds data; only --prune-data deletes it
      phase: Prune
      wave: 0
    - action: delete
      base: 42feef50c25f933044004e8a59bfd5ce
      kind: ConfigMap
      name: settings
      namespace: shop
      phase: Prune
      wave: 0
    - action: release
      base: dcefc40ae400d0ff30974f566a1e6144
      kind: ConfigMap
      name: kept
      namespace: shop
      notes:
        - 'it has helm.sh/resource-policy: keep'
      phase: Prune
      wave: 0
    - action: release
      base: 6298cfcb738c5a4de342f3828d630c37
      kind: Namespace
      name: shop
      notes:
        - it is the app's own namespace
      phase: Prune
      wave: 0
    - action: hook
      file: delete.yaml
      group: batch
      kind: Job
      line: 10
      name: epitaph
      namespace: shop
      phase: PostDelete
      wave: 0
summary:
    delete: 2
    hook: 2
    release: 3
