app:
    name: app
    namespace: shop
formatVersion: 1
goal: apply
looksAgain: true
manifests:
    public: ef3bb124c32d62dd7ca2cd53cccbff18
    secret: 81e5f9414f46ede2568c826d495227a4
options:
    replaceImmutable: true
secretsPinned: true
steps:
    - action: hook
      base: c5f378f891fa94b605201e3b6bf05e31
      file: upgrade.yaml
      group: batch
      kind: Job
      line: 19
      name: migrate
      namespace: shop
      notes:
        - deletes the one from an earlier run first
      phase: PreSync
      wave: 0
    - action: update
      base: 951900d7b6f269ce71ea53a1a76c268a
      changes:
        - new: (hidden)
          old: (hidden)
          path: data.password
      file: upgrade.yaml
      kind: Secret
      line: 17
      name: login
      namespace: shop
      phase: Sync
      repairs:
        - send stringData as data
      wave: 0
    - action: replace
      base: 2f8cbdb96087e9f7de3da8ef3b552e5f
      changes:
        - new: debug
          old: info
          path: data.level
      file: upgrade.yaml
      kind: ConfigMap
      line: 16
      name: frozen
      namespace: shop
      notes:
        - data is immutable
      phase: Sync
      wave: 0
    - action: update
      base: 51c3b6c22aaa85f92e2352af16e1d903
      changes:
        - new: (hidden)
          old: (hidden)
          path: spec.template.metadata.annotations["windlass.dev/configuration-checksum"]
      file: upgrade.yaml
      group: apps
      kind: Deployment
      line: 20
      name: web
      namespace: shop
      notes:
        - Secret/login has changed
      phase: Sync
      restartsPods: true
      wave: 0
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
      base: 506296317bcc7c5a2d9770004275ceb4
      kind: ConfigMap
      name: old
      namespace: shop
      phase: Prune
      wave: 0
summary:
    delete: 1
    hook: 1
    release: 1
    replace: 1
    unchanged: 1
    update: 2
