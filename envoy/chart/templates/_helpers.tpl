{{- define "ext-limiter.redisName" -}}
{{ .Values.redis.name | default (printf "%s-redis" .Release.Name) }}
{{- end }}

{{- define "ext-limiter.rulesName" -}}
{{ .Values.rulesConfigMap | default (printf "%s-rules" .Release.Name) }}
{{- end }}

{{- define "ext-limiter.redisPassword" -}}
valueFrom:
  secretKeyRef: {name: {{ quote .Values.redis.passwordSecret.name }}, key: {{ quote .Values.redis.passwordSecret.key }}}
{{- end }}

{{/* Meets the "restricted" Pod Security Standard, given a user that is not root. */}}
{{- define "ext-limiter.restricted" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}
