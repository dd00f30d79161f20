{{- define "selector" -}}
app.kubernetes.io/name: {{ .root.Chart.Name }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "labels" -}}
{{ include "selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ .root.Chart.Name }}-{{ .root.Chart.Version }}
{{- end }}

{{- define "metadata" -}}
metadata:
  name: {{ .root.Release.Name }}-{{ .name }}
  labels: {{- include "labels" . | nindent 4 }}
{{- end }}

{{- define "container" -}}
name: {{ .name }}
image: {{ .root.Values.registry }}/{{ .name }}:{{ .root.Chart.AppVersion }}
ports:
- {name: main, containerPort: {{ .port }}}
readinessProbe: {tcpSocket: {port: main}}
livenessProbe: {tcpSocket: {port: main}, initialDelaySeconds: 30}
resources: {{ toJson .root.Values.resources }}
securityContext: {{ toJson .root.Values.securityContext }}
env:
- name: DATABASE_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ .root.Release.Name }}-database, key: password}
{{- end }}
