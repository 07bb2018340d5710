{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  # Names the job ext-limiter.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- /* alerts.yml is a symbolic link, which some checkouts turn into a file that holds a path. */}}
  groups:
    {{- (.Files.Get "alerts.yml" | fromYaml).groups | required "alerts.yml in the chart must be a link to envoy/monitoring/alerts.yml" | toYaml | nindent 4 }}
{{- end }}
