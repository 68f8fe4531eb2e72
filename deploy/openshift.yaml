---
# Source: keelson/templates/ray-openshift.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-ray-openshift
  labels:
    app.kubernetes.io/name: keelson
rules:
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [route.openshift.io]
    resources: [routes/custom-host]
    verbs: [create, update]
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch, create, patch]
  # Each OAuth proxy must be able to review tokens.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["system:auth-delegator"]
    verbs: [bind]
---
# Source: keelson/templates/ray-openshift.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-ray-openshift
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson-ray-openshift"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
