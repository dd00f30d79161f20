{{- $password := randAlphaNum 24 }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace "remembered" }}
{{- $authority := genCA "authority" 365 }}
{{- $certificate := genSignedCert .Values.host nil (list .Values.host) 365 $authority }}
{{- $scratch := printf "scratch-%s" (randAlphaNum 8 | lower) }}
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  password: {{ $password | quote }}
  url: postgres://shop:{{ $password }}@{{ .Values.database }}:5432/shop
  hashed: {{ htpasswd "shop" $password | quote }}
  punctuated: {{ randAscii 32 | toJson }}
{{- if .Values.reports }}
---
apiVersion: v1
kind: Secret
metadata:
  name: reports
stringData:
  password: {{ $password | quote }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
stringData:
  password: {{ $password | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: remembered
data:
  token: {{ dig "data" "token" (randAlphaNum 24 | b64enc) $earlier }}
{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}
---
apiVersion: v1
kind: Secret
metadata:
  name: once
  annotations:
    compare.example/given-once: "true"
stringData:
  key: {{ randAlphaNum 24 | quote }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  password: {{ .Values.login }}
  auth: {{ htpasswd "admin" .Values.login | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: tls
type: kubernetes.io/tls
data:
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
# It has no rules, so it is never called.
- name: check.compare.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: web}
    caBundle: {{ $authority.Cert | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $scratch }}
data:
  renderedAt: {{ now | date "2006-01-02T15:04:05Z07:00" | quote }}
{{- range $name, $annotation := dict "web" (sha256sum $password) "worker" (randAlphaNum 12) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations: {restart-on: {{ $annotation | quote }}}
    spec:
      containers:
      - name: main
        image: example.test/{{ $name }}:1
        {{- if eq $name "worker" }}
        env:
        - {name: SCRATCH, value: {{ $scratch }}}
        {{- end }}
{{- end }}
