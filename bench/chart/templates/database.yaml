{{- $it := dict "root" . "name" "database" "port" 5432 }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-database") }}
apiVersion: v1
kind: Secret
{{ include "metadata" $it }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $earlier }}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "metadata" $it }}
spec:
  serviceName: {{ .Release.Name }}-database
  selector:
    matchLabels: {{- include "selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" $it | nindent 8 }}
    spec:
      containers:
      - {{ include "container" $it | nindent 8 | trim }}
---
apiVersion: v1
kind: Service
{{ include "metadata" $it }}
spec:
  clusterIP: None
  selector: {{- include "selector" $it | nindent 4 }}
  ports:
  - {name: main, port: 5432}
