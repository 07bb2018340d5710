{{- if not .Values.rulesConfigMap -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ext-limiter.rulesName" . }}
  namespace: {{ quote .Release.Namespace }}
data:
  {{- dict "gateway.yaml" .Values.rules | toYaml | nindent 2 }}
{{- end }}
