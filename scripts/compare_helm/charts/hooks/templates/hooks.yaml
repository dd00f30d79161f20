{{- range .Values.hooks }}
---
apiVersion: {{ if eq .kind "Job" }}batch/v1{{ else }}v1{{ end }}
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .events }}
    {{- with .weight }}
    helm.sh/hook-weight: {{ . | quote }}
    {{- end }}
    {{- with .policy }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
{{- $pod := dict "restartPolicy" "Never" "containers" (list (dict "name" "main" "image" (print "example.test/task:" $.Values.tag))) }}
{{- if eq .kind "Job" }}
spec: {template: {spec: {{ toJson $pod }}}}
{{- else if eq .kind "Pod" }}
spec: {{ toJson $pod }}
{{- else if eq .kind "ConfigMap" }}
data: {tag: {{ $.Values.tag | quote }}}
{{- end }}
{{- end }}
