{{/* Names are fixed, because a cluster has one keelson and the daemon looks them up. */}}

{{- define "keelson.selector" -}}
app.kubernetes.io/name: keelson
{{- end }}

{{- define "keelson.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- .Values.image.repository }}:{{ kindIs "float64" $tag | ternary (int64 $tag) $tag }}
{{- end }}

{{- define "keelson.config" -}}
{{- $file := dict "apiVersion" "keelson.io/v1alpha1" "kind" "Configuration" }}
{{- if include "keelson.certManager" . }}
{{- $_ := set $file "webhook" (dict "certDir" "/var/run/keelson/tls") }}
{{- end }}
{{- merge $file .Values.config | toYaml }}
{{- end }}

{{/* The modules that have webhooks, separated by spaces. */}}
{{- define "keelson.webhookModules" -}}
ray shuffle
{{- end }}

{{/* The names of their webhook configurations, as a YAML list. */}}
{{- define "keelson.webhookConfigurations" -}}
[keelson-{{ include "keelson.webhookModules" . | splitList " " | join ", keelson-" }}]
{{- end }}

{{/* Not empty if a module with webhooks is on. */}}
{{- define "keelson.webhooks" -}}
{{- range include "keelson.webhookModules" . | splitList " " }}
{{- if (index $.Values.config.modules .).enabled }}true{{ end }}
{{- end }}
{{- end }}

{{- define "keelson.certManager" -}}
{{ if and .Values.certManager.enabled (include "keelson.webhooks" .) }}true{{ end }}
{{- end }}

{{- define "keelson.metricsOn" -}}
{{ if ne "0" (dig "metrics" "bindAddress" "" .Values.config | toString) }}true{{ end }}
{{- end }}

{{- define "keelson.metricsSecure" -}}
{{ if and (include "keelson.metricsOn" .) (dig "metrics" "secure" true .Values.config) }}true{{ end }}
{{- end }}

{{/* Takes (list $ name) and gives the metadata of a webhook configuration. */}}
{{- define "keelson.webhookMetadata" -}}
{{ include "keelson.clusterMetadata" (index . 1) }}
{{- if (index . 0).Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ (index . 0).Release.Namespace }}/keelson-webhook
{{- end }}
{{- end }}

{{/* What the daemon's pod and the hook's have in common. */}}
{{- define "keelson.pod" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "keelson.container" -}}
image: {{ include "keelson.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list $ name) and gives the metadata of a namespaced object. More labels can follow. */}}
{{- define "keelson.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
  labels:
    {{- include "keelson.selector" . | nindent 4 }}
{{- end }}

{{- define "keelson.monitoringMetadata" -}}
{{ include "keelson.metadata" . }}
{{- with (index . 0).Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{- define "keelson.clusterMetadata" -}}
metadata:
  name: {{ . }}
  labels:
    {{- include "keelson.selector" . | nindent 4 }}
{{- end }}

{{/* Takes (list $ name role) and binds a ClusterRole to the daemon. */}}
{{- define "keelson.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "keelson.clusterMetadata" (index . 1) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ index . 2 }}"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: {{ (index . 0).Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ name) and gives a binding, then the head of its ClusterRole. */}}
{{- define "keelson.role" -}}
{{ include "keelson.binding" (append . (index . 1)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" (index . 1) }}
{{- end }}

{{/* Takes (list $ path) and gives the fields that all of our webhooks share. The daemon adds caBundle. */}}
{{- define "keelson.webhook" -}}
admissionReviewVersions: [v1]
timeoutSeconds: 5
clientConfig:
  service: {name: keelson-webhook, namespace: {{ (index . 0).Release.Namespace | quote }}, path: {{ index . 1 }}}
{{- end }}

{{/* Takes (list $ listener default) and gives the port that the configuration sets. */}}
{{- define "keelson.port" -}}
{{ dig (index . 1) "bindAddress" "" (index . 0).Values.config | toString | splitList ":" | last | int | default (index . 2) }}
{{- end }}
