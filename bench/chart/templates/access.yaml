{{- $it := dict "root" . "name" "access" }}
{{- $cluster := lookup "v1" "Namespace" "" "kube-system" }}
apiVersion: v1
kind: Secret
{{ include "metadata" $it }}
stringData:
  sessionKey: {{ randAlphaNum 32 | quote }}
  cluster: {{ dig "metadata" "uid" "unknown" $cluster | quote }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "metadata" $it }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metadata" $it }}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "metadata" $it }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-access}
subjects:
- {kind: ServiceAccount, name: {{ .Release.Name }}-access, namespace: {{ .Release.Namespace }}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "metadata" $it }}
spec:
  rules:
  - host: {{ .Release.Name }}.{{ .Values.host }}
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service: {name: {{ .Release.Name }}-web, port: {name: main}}
