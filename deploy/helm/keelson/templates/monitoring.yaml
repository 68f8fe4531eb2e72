{{- $monitoring := .Values.monitoring }}
{{- if include "keelson.metricsOn" . }}
apiVersion: v1
kind: Service
{{ include "keelson.metadata" (list . "keelson-metrics") }}
    app.kubernetes.io/component: metrics
spec:
  selector:
    {{- include "keelson.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
{{- if include "keelson.metricsSecure" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-metrics-reader" }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- with $monitoring.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "keelson.clusterMetadata" "keelson-metrics-reader" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-metrics-reader}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .namespace }}}
  {{- end }}
{{- end }}
{{- end }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "keelson.monitoringMetadata" (list . "keelson") }}
spec:
  selector:
    matchLabels:
      {{- include "keelson.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      # A shuffle service's namespace must not give way to keelson's own.
      honorLabels: true
      {{- if include "keelson.metricsSecure" . }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- if not (include "keelson.webhooks" .) }}
        # With no webhooks, each replica signs its own certificate.
        insecureSkipVerify: true
        {{- else }}
        serverName: keelson-webhook.{{ .Release.Namespace }}.svc
        ca:
          secret: {{ .Values.certManager.enabled | ternary "{name: keelson-webhook-tls, key: ca.crt}" "{name: keelson-webhook-ca, key: tls.crt}" }}
        {{- end }}
      {{- end }}
{{- end }}
{{- if $monitoring.alerts }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $monitoring.runbookURL (lower .alert)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "keelson.monitoringMetadata" (list . "keelson") }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "keelson.monitoringMetadata" (list . "keelson-dashboard") }}
    {{- if not (hasKey $monitoring.labels "grafana_dashboard") }}
    grafana_dashboard: "1"
    {{- end }}
data:
  keelson.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
