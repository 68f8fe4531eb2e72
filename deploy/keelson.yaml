---
# Source: keelson/templates/daemon.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "keelson-system"
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Source: keelson/templates/daemon.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: keelson
---
# Source: keelson/templates/daemon.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
---
# Source: keelson/templates/lifecycle.yaml
# Kubelets get this account's token, never the daemon's.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keelson-kubelet-probe
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
automountServiceAccountToken: false
---
# Source: keelson/templates/daemon.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
data:
  config.yaml: |
    apiVersion: keelson.io/v1alpha1
    kind: Configuration
    modules:
      lifecycle:
        enabled: true
      ray:
        enabled: true
      scheduler:
        enabled: true
      shuffle:
        enabled: true
---
# Source: keelson/templates/lifecycle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-lifecycle
  labels:
    app.kubernetes.io/name: keelson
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
# Source: keelson/templates/lifecycle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-kubelet-probe
  labels:
    app.kubernetes.io/name: keelson
rules:
  - apiGroups: [""]
    resources: [nodes/healthz]
    verbs: [get]
---
# Source: keelson/templates/monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-metrics-reader
  labels:
    app.kubernetes.io/name: keelson
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

---
# Source: keelson/templates/platform.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson
  labels:
    app.kubernetes.io/name: keelson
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
    resourceNames: [keelson-ray, keelson-shuffle]
    verbs: [get, update]
  # To check who asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: keelson/templates/ray.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-ray
  labels:
    app.kubernetes.io/name: keelson
rules:
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch, patch] # patch is for a finalizer
  - apiGroups: [ray.io]
    resources: [rayclusters/finalizers]
    verbs: [update]
  # To let in the submitters of RayJobs that select a cluster.
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [list, watch]
  # Pods show where KubeRay's operator runs, and what other policies select. LimitRanges size our containers.
  - apiGroups: [""]
    resources: [pods, limitranges]
    verbs: [list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [rayclusters.ray.io]
    verbs: [get]
  # To notice the CodeFlare operator.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  # Each cluster's CA. RBAC cannot limit this to the Secrets that carry our label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies, ingresses]
    verbs: [get, list, watch, create, patch, delete]
---
# Source: keelson/templates/scheduler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-scheduler
  labels:
    app.kubernetes.io/name: keelson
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

---
# Source: keelson/templates/shuffle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-shuffle
  labels:
    app.kubernetes.io/name: keelson
rules:
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices]
    verbs: [get, list, watch, patch]
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices/status, remoteshuffleservices/finalizers]
    verbs: [patch, update]
  - apiGroups: [""]
    resources: [configmaps, services, serviceaccounts]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # To drain the servers of the nodes that Karpenter wants to replace. Such a node may need a taint.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
  # To say why a pod is missing: a kubelet's rejection, or a quota's, is only in an Event.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  # To notice Uniffle's own operator.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [rss-webhook]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rss-controller-uniffle.apache.org]
    verbs: [get]
---
# Source: keelson/templates/viewer.yaml
# All that keelson's commands read, for whoever is on call. It is bound to nobody, and shows every tenant's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-viewer
  labels:
    app.kubernetes.io/name: keelson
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
---
# Source: keelson/templates/viewer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-shuffle-view
  labels:
    app.kubernetes.io/name: keelson
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices, remoteshuffleservices/status, remoteshuffleservices/scale]
    verbs: [get, list, watch]
---
# Source: keelson/templates/viewer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keelson-shuffle-edit
  labels:
    app.kubernetes.io/name: keelson
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [uniffle.apache.org]
    resources: [remoteshuffleservices, remoteshuffleservices/scale]
    verbs: [create, update, patch, delete, deletecollection]

---
# Source: keelson/templates/lifecycle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-lifecycle
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson-lifecycle"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/lifecycle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-kubelet-probe
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-kubelet-probe}
subjects:
  - {kind: ServiceAccount, name: keelson-kubelet-probe, namespace: "keelson-system"}

---
# Source: keelson/templates/platform.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/ray.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-ray
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson-ray"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/scheduler.yaml
# The cluster's own roles for kube-scheduler always match its version.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-kube-scheduler
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/scheduler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-volume-scheduler
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/scheduler.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-scheduler
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson-scheduler"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/shuffle.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keelson-shuffle
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson-shuffle"}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}
---
# Source: keelson/templates/platform.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [keelson]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keelson-webhook-ca]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [keelson-kubelet-probe]
    verbs: [create]
---
# Source: keelson/templates/platform.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson}
subjects:
  - {kind: ServiceAccount, name: keelson, namespace: "keelson-system"}

---
# Source: keelson/templates/daemon.yaml
apiVersion: v1
kind: Service
metadata:
  name: keelson-webhook
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
spec:
  selector:
    app.kubernetes.io/name: keelson
  ports:
    - {name: webhook, port: 443, targetPort: webhook}

---
# Source: keelson/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: keelson-metrics
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: keelson
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: keelson/templates/daemon.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: keelson
  namespace: "keelson-system"
  labels:
    app.kubernetes.io/name: keelson
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: keelson
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keelson
      annotations:
        keelson.io/config-checksum: 8bf67b810fc5bb36b681de9618812213004b00fea14dab6088a4620ecb45f617
    spec:
      serviceAccountName: keelson
      priorityClassName: "system-cluster-critical"
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: []
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: keelson
      containers:
        - name: keelson
          image: "keelson:dev"
          imagePullPolicy: IfNotPresent
          resources: {"requests":{"cpu":"200m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args: [run, --config=/etc/keelson/config.yaml]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KEELSON_IMAGE
              value: "keelson:dev"
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          lifecycle:
            # Lets the Service stop sending admission requests first.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: config, mountPath: /etc/keelson, readOnly: true}
      volumes:
        - name: config
          configMap: {name: keelson}
---
# Source: keelson/templates/ray.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: keelson-ray
  labels:
    app.kubernetes.io/name: keelson
webhooks:
  - name: mutate.ray.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /mutate-ray-io-v1-raycluster}
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayclusters/status], operations: [CREATE, UPDATE]}
    # Scaling, suspension, placement and finalizers go through while keelson is down.
    matchConditions:
      - name: touches-protection
        expression: >-
          oldObject == null || object.?spec.?managedBy != oldObject.?spec.?managedBy ||
          oldObject.metadata.?annotations[?'keelson.io/ray-profile'].hasValue() && !has(object.metadata.deletionTimestamp) && (
          request.requestKind.version != 'v1' ||
          object.metadata.?annotations[?'keelson.io/ray-profile'] != oldObject.metadata.?annotations[?'keelson.io/ray-profile']
          || object.spec.?rayVersion != oldObject.spec.?rayVersion
          || object.spec.?networkPolicy != oldObject.spec.?networkPolicy
          || object.spec.?headGroupSpec.?headService != oldObject.spec.?headGroupSpec.?headService
          || object.spec.?authOptions != oldObject.spec.?authOptions
          || object.spec.?tlsOptions != oldObject.spec.?tlsOptions
          || object.spec.?autoscalerOptions != oldObject.spec.?autoscalerOptions
          || object.spec.?enableInTreeAutoscaling != oldObject.spec.?enableInTreeAutoscaling
          || object.spec.?headGroupSpec.?enableIngress != oldObject.spec.?headGroupSpec.?enableIngress
          || object.spec.?headGroupSpec.template.?spec.?serviceAccountName != oldObject.spec.?headGroupSpec.template.?spec.?serviceAccountName
          || object.spec.?headGroupSpec.?rayStartParams != oldObject.spec.?headGroupSpec.?rayStartParams
          || object.spec.headGroupSpec.template.?spec.?containers != oldObject.spec.headGroupSpec.template.?spec.?containers
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?containers) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?containers)
          || object.spec.headGroupSpec.template.?spec.?initContainers != oldObject.spec.headGroupSpec.template.?spec.?initContainers
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?initContainers) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?initContainers)
          || object.spec.headGroupSpec.template.?spec.?volumes != oldObject.spec.headGroupSpec.template.?spec.?volumes
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?volumes) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?volumes)
          || object.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject'] != oldObject.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject']
          || object.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']])
          != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']]))
  # The pods of a cluster that gets TLS as they are created. None may start without it.
  - name: pods.ray.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /mutate-ray-pod}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: keelson.io/ray-inject, operator: Exists}
  # Redis cleanup pods, whose token may be gone already.
  - name: cleanup.ray.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /mutate-ray-pod}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchLabels: {ray.io/node-type: redis-cleanup}
      matchExpressions:
        - {key: keelson.io/ray-inject, operator: DoesNotExist}
---
# Source: keelson/templates/ray.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: keelson-ray
  labels:
    app.kubernetes.io/name: keelson
webhooks:
  - name: validate.ray.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /validate-ray-io-v1-raycluster}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayclusters/status], operations: [CREATE, UPDATE]}
    # Scaling, suspension, placement and finalizers go through while keelson is down.
    matchConditions:
      - name: touches-protection
        expression: >-
          oldObject == null || object.?spec.?managedBy != oldObject.?spec.?managedBy ||
          oldObject.metadata.?annotations[?'keelson.io/ray-profile'].hasValue() && !has(object.metadata.deletionTimestamp) && (
          request.requestKind.version != 'v1' ||
          object.metadata.?annotations[?'keelson.io/ray-profile'] != oldObject.metadata.?annotations[?'keelson.io/ray-profile']
          || object.spec.?rayVersion != oldObject.spec.?rayVersion
          || object.spec.?networkPolicy != oldObject.spec.?networkPolicy
          || object.spec.?headGroupSpec.?headService != oldObject.spec.?headGroupSpec.?headService
          || object.spec.?authOptions != oldObject.spec.?authOptions
          || object.spec.?tlsOptions != oldObject.spec.?tlsOptions
          || object.spec.?autoscalerOptions != oldObject.spec.?autoscalerOptions
          || object.spec.?enableInTreeAutoscaling != oldObject.spec.?enableInTreeAutoscaling
          || object.spec.?headGroupSpec.?enableIngress != oldObject.spec.?headGroupSpec.?enableIngress
          || object.spec.?headGroupSpec.template.?spec.?serviceAccountName != oldObject.spec.?headGroupSpec.template.?spec.?serviceAccountName
          || object.spec.?headGroupSpec.?rayStartParams != oldObject.spec.?headGroupSpec.?rayStartParams
          || object.spec.headGroupSpec.template.?spec.?containers != oldObject.spec.headGroupSpec.template.?spec.?containers
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?containers) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?containers)
          || object.spec.headGroupSpec.template.?spec.?initContainers != oldObject.spec.headGroupSpec.template.?spec.?initContainers
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?initContainers) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?initContainers)
          || object.spec.headGroupSpec.template.?spec.?volumes != oldObject.spec.headGroupSpec.template.?spec.?volumes
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?volumes) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?volumes)
          || object.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject'] != oldObject.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject']
          || object.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']])
          != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']]))

---
# Source: keelson/templates/shuffle.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: keelson-shuffle
  labels:
    app.kubernetes.io/name: keelson
webhooks:
  - name: spec.shuffle.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /validate-remoteshuffleservice}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [uniffle.apache.org], apiVersions: [v1alpha1], resources: [remoteshuffleservices], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-spec
        expression: oldObject == null || object.spec != oldObject.spec
  - name: delete.shuffle.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /validate-shuffle-server}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    objectSelector:
      matchExpressions:
        - {key: uniffle.apache.org/shuffle-server, operator: In, values: ["true"]}
        - {key: keelson.io/released, operator: NotIn, values: [drained]}
    # What is plainly safe goes through while keelson is down.
    matchConditions:
      - name: may-hold-data
        expression: >-
          !has(oldObject.metadata.deletionTimestamp) && has(oldObject.spec.nodeName)
          && !(oldObject.status.phase in ['Succeeded', 'Failed'])
          && oldObject.metadata.?annotations[?'keelson.io/force-delete'].orValue('') != 'true'
  # A drained server is asked once more, at the last moment. It may go while keelson is down.
  - name: delete-drained.shuffle.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /validate-shuffle-server}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
    objectSelector:
      matchLabels: {uniffle.apache.org/shuffle-server: "true", keelson.io/released: drained}
    matchConditions:
      - name: not-deleted-yet
        expression: "!has(oldObject.metadata.deletionTimestamp)"
  # An Eviction carries no labels, so this goes by name and fails open. The servers'
  # disruption budget is what holds while keelson is down.
  - name: evict.shuffle.keelson.io
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service: {name: keelson-webhook, namespace: "keelson-system", path: /validate-shuffle-server}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    matchConditions:
      - name: named-like-a-server
        expression: request.name.startsWith('rss-shuffle-server-')
