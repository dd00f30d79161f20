apiVersion: v1
kind: ServiceAccount
metadata:
  name: windlass-ui
---
# The server only reads, and neither Secrets nor logs. Add the groups of your apps' custom kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-ui
rules:
- apiGroups: [""]
  resources:
  - configmaps
  - events
  - limitranges
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  - pods
  - resourcequotas
  - serviceaccounts
  - services
  verbs: [get, list, watch]
- apiGroups:
  - admissionregistration.k8s.io
  - apiextensions.k8s.io
  - apiregistration.k8s.io
  - apps
  - autoscaling
  - batch
  - coordination.k8s.io
  - gateway.networking.k8s.io
  - networking.k8s.io
  - policy
  - rbac.authorization.k8s.io
  - scheduling.k8s.io
  - storage.k8s.io
  resources: ["*"]
  verbs: [get, list, watch]
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-ui
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-ui}
subjects:
- {kind: ServiceAccount, name: windlass-ui, namespace: windlass}
