hooks:
# By weight, which is a number, and then by name.
- {kind: Job, name: migrate, events: "pre-install,pre-upgrade", weight: 10}
- {kind: Pod, name: check, events: "pre-install,pre-upgrade", weight: 9, policy: hook-succeeded}
- {kind: Pod, name: backup, events: "pre-install,pre-upgrade", weight: 9, policy: "before-hook-creation,hook-failed"}
- {kind: ServiceAccount, name: tasks, events: "pre-install,pre-upgrade", weight: -5, policy: hook-succeeded}
- {kind: ConfigMap, name: task-settings, events: "pre-install,pre-upgrade,pre-rollback"}
- {kind: Pod, name: seed, events: POST-INSTALL}
- {kind: Pod, name: announce, events: "post-upgrade, post-rollback", policy: hook-succeeded}
- {kind: Pod, name: restore, events: pre-rollback}
- {kind: Pod, name: drain, events: pre-delete, policy: hook-succeeded}
- {kind: Pod, name: sweep, events: post-delete}
- {kind: Pod, name: smoke, events: test}
# An object has this name too.
- {kind: ServiceAccount, name: web, events: pre-install, policy: hook-succeeded}
