{{- if .Values.config.modules.scheduler.enabled }}
# The cluster's own roles for kube-scheduler always match its version.
{{ include "keelson.binding" (list . "keelson-kube-scheduler" "system:kube-scheduler") }}
---
{{ include "keelson.binding" (list . "keelson-volume-scheduler" "system:volume-scheduler") }}
---
{{ include "keelson.role" (list . "keelson-scheduler") }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [node.katalyst.kubewharf.io]
    resources: [customnoderesources]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
{{- end }}
