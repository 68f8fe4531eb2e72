{{- if .Values.config.modules.lifecycle.enabled }}
{{ include "keelson.role" (list . "keelson-lifecycle") }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # To hand a node over through a condition.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [node.katalyst.kubewharf.io]
    resources: [customnoderesources]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [config.katalyst.kubewharf.io]
    resources: [customnodeconfigs]
    verbs: [list, watch, create, patch, delete]
  # To make a Node the owner of those two.
  - apiGroups: [""]
    resources: [nodes/finalizers]
    verbs: [update]
---
# Kubelets get this account's token, never the daemon's.
apiVersion: v1
kind: ServiceAccount
{{ include "keelson.metadata" (list . "keelson-kubelet-probe") }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-kubelet-probe" }}
rules:
  - apiGroups: [""]
    resources: [nodes/healthz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "keelson.clusterMetadata" "keelson-kubelet-probe" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-kubelet-probe}
subjects:
  - {kind: ServiceAccount, name: keelson-kubelet-probe, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
