{{- range $name, $component := .Values.components }}
{{- $it := dict "root" $ "name" $name "port" $component.port }}
---
apiVersion: v1
kind: ConfigMap
{{ include "metadata" $it }}
data: {{ toJson $component.settings }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "metadata" $it }}
spec:
  selector:
    matchLabels: {{- include "selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" $it | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson $component.settings | sha256sum }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-access
      containers:
      - {{ include "container" $it | nindent 8 | trim }}
        envFrom:
        - configMapRef: {name: {{ $.Release.Name }}-{{ $name }}}
---
apiVersion: v1
kind: Service
{{ include "metadata" $it }}
spec:
  clusterIP: None
  selector: {{- include "selector" $it | nindent 4 }}
  ports:
  - {name: main, port: {{ $component.port }}}
{{- if $.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "metadata" $it }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "selector" $it | nindent 6 }}
{{- end }}
{{- end }}
