{{/* Names are fixed, because a cluster has one keelson and the daemon looks them up. */}}

{{- define "keelson.selector" -}}
app.kubernetes.io/name: keelson
{{- end }}

{{- define "keelson.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "keelson.config" -}}
{{ merge (dict "apiVersion" "keelson.io/v1alpha1" "kind" "Configuration") .Values.config | toYaml }}
{{- end }}

{{/* Not empty if a module with webhooks is on. */}}
{{- define "keelson.webhooks" -}}
{{ if or .Values.config.modules.shuffle.enabled .Values.config.modules.ray.enabled }}true{{ end }}
{{- end }}

{{/* Takes (list $ name) and gives the metadata of a namespaced object. */}}
{{- define "keelson.metadata" -}}
{{ include "keelson.clusterMetadata" (index . 1) }}
  namespace: {{ (index . 0).Release.Namespace }}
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
  - {kind: ServiceAccount, name: keelson, namespace: {{ (index . 0).Release.Namespace }}}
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
  service: {name: keelson-webhook, namespace: {{ (index . 0).Release.Namespace }}, path: {{ index . 1 }}}
{{- end }}

{{/* Takes (list $ listener default) and gives the port that the configuration sets. */}}
{{- define "keelson.port" -}}
{{ dig (index . 1) "bindAddress" "" (index . 0).Values.config | toString | splitList ":" | last | int | default (index . 2) }}
{{- end }}
