{{ include "keelson.role" (list . "keelson") }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To set the CA bundle, and to empty those of a module that is off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: {{ include "keelson.webhookConfigurations" . }}
    verbs: [get, update]
  {{- if include "keelson.metricsSecure" . }}
  # To check who asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "keelson.metadata" (list . "keelson") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [keelson]
    verbs: [get, update]
  {{- if and (include "keelson.webhooks" .) (not .Values.certManager.enabled) }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keelson-webhook-ca]
    verbs: [get, update]
  {{- end }}
  {{- if and .Values.config.modules.scheduler.enabled (dig "scaleUp" "enabled" false .Values.config.modules.scheduler) }}
  # To create placeholders for a node autoscaler, which belong to the ConfigMap.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson]
    verbs: [get]
  {{- end }}
  {{- if .Values.config.modules.lifecycle.enabled }}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [keelson-kubelet-probe]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "keelson.metadata" (list . "keelson") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: {{ .Release.Namespace | quote }}}
