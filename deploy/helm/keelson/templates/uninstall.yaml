{{- define "keelson.hook" -}}
metadata:
  name: keelson-uninstall
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ .weight | default 0 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.uninstallHook.enabled }}
{{- $here := dict "namespace" .Release.Namespace }}
# These rights exist only while the hook runs.
apiVersion: v1
kind: ServiceAccount
{{ include "keelson.hook" $here }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.hook" dict }}
rules:
  - apiGroups: ["", apps, batch, ray.io, sparkoperator.k8s.io]
    resources: [pods, deployments, statefulsets, daemonsets, cronjobs, jobs, rayservices, rayjobs, sparkapplications, scheduledsparkapplications]
    verbs: [list]
  - apiGroups: ["", node.katalyst.kubewharf.io, uniffle.apache.org, ray.io]
    resources: [nodes, customnoderesources, remoteshuffleservices, rayclusters]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [policy, autoscaling]
    resources: [poddisruptionbudgets, horizontalpodautoscalers]
    verbs: [list, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: {{ include "keelson.webhookConfigurations" . }}
    verbs: [get, delete]
  - apiGroups: [admissionregistration.k8s.io, coordination.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, leases]
    resourceNames: [rss-webhook, rss-controller-uniffle.apache.org]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "keelson.hook" $here }}
rules:
  - apiGroups: ["", apps, coordination.k8s.io]
    resources: [configmaps, secrets, deployments, leases]
    resourceNames: [keelson, keelson-webhook-ca]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
{{- range $role, $scope := dict "ClusterRole" dict "Role" $here }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
{{ include "keelson.hook" $scope }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: keelson-uninstall}
subjects:
  - {kind: ServiceAccount, name: keelson-uninstall, namespace: {{ quote $here.namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "keelson.hook" (merge (dict "weight" 1) $here) }}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: keelson-uninstall
      restartPolicy: Never
      {{- include "keelson.pod" . | nindent 6 }}
      containers:
        - name: keelson
          {{- include "keelson.container" . | nindent 10 }}
          args: [uninstall, --keelson-namespace={{ .Release.Namespace }}, --force={{ .Values.uninstallHook.force }}]
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
