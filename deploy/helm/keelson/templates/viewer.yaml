# All that keelson's commands read, for whoever is on call. It is bound to nobody, and shows every tenant's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-viewer" }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, events, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims, limitranges]
    verbs: [get, list, watch]
  - apiGroups: [apps, batch]
    resources: [deployments, statefulsets, daemonsets, replicasets, jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [policy, networking.k8s.io]
    resources: [poddisruptionbudgets, networkpolicies]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list]
  - apiGroups: [topology.node.k8s.io, node.katalyst.kubewharf.io, uniffle.apache.org, ray.io]
    resources: [noderesourcetopologies, customnoderesources, remoteshuffleservices, rayclusters, rayjobs, rayservices]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [keelson, rss-controller-uniffle.apache.org]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson]
    verbs: [get]
{{- if .Values.config.modules.shuffle.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-shuffle-view" }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices, remoteshuffleservices/status, remoteshuffleservices/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-shuffle-edit" }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices, remoteshuffleservices/scale]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
