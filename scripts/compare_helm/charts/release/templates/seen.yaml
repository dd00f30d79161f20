{{- $own := lookup "v1" "ConfigMap" .Release.Namespace "seen" }}
{{- $others := lookup "v1" "ConfigMap" .Release.Namespace "platform" }}
{{- $token := lookup "v1" "Secret" .Release.Namespace "platform-token" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: seen
data:
  revision: {{ .Release.Revision | quote }}
  isInstall: {{ .Release.IsInstall | quote }}
  isUpgrade: {{ .Release.IsUpgrade | quote }}
  service: {{ .Release.Service }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  hasOwnKind: {{ .Capabilities.APIVersions.Has "compare.example/v1/Lantern" | quote }}
  hasAbsentApi: {{ .Capabilities.APIVersions.Has "policy/v1beta1" | quote }}
  earlierRevision: {{ dig "data" "revision" "none" $own | quote }}
  region: {{ dig "data" "region" "none" $others | quote }}
  motto: {{ .Values.motto | quote }}
  limits: {{ .Values.limits | toJson | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: copied-token
data:
  token: {{ dig "data" "token" "" $token | quote }}
{{- if .Capabilities.APIVersions.Has "compare.example/v1" }}
---
apiVersion: compare.example/v1
kind: Lantern
metadata:
  name: porch
spec:
  colour: {{ .Values.colour }}
{{- end }}
{{- if .Release.IsInstall }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: first-steps
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ .Release.Revision }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: "example.test/migrate:{{ .Values.colour }}"}
