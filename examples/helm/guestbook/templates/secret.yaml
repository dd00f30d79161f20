apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  {{- /* This differs in every rendering. Windlass sets it once, and then keeps the live value. */}}
  password: {{ .Values.password | default (randAlphaNum 24) | quote }}
