apiVersion: v1
kind: ServiceAccount
metadata:
  name: windlass-agent
---
# What the agent needs for itself, in its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: windlass-agent
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [events], verbs: [create]}
# For notifications: the ConfigMap that says what has been sent, and the Secrets that hold addresses and tokens.
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: windlass-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: windlass-agent}
subjects:
- {kind: ServiceAccount, name: windlass-agent, namespace: windlass}
---
# What it needs for the apps. A repository may hold any kind, roles too, so whoever can push to it gets these rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, name: windlass-agent, namespace: windlass}
