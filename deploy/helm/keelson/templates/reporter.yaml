{{- if .Values.reporter.enabled }}
{{- /* The namespace that createNamespace renders is restricted, and so allows no host path. */}}
{{- $namespace := .Values.reporter.namespace | default (.Values.createNamespace | ternary "keelson-reporter" .Release.Namespace) }}
{{- /* A namespace that someone else made, such as kube-system, stays theirs. */}}
{{- $stored := lookup "v1" "Namespace" "" $namespace }}
{{- $ours := or (not $stored) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) .Release.Name) }}
{{- if and $ours (ne $namespace .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keelson-reporter
  namespace: {{ $namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "keelson.clusterMetadata" "keelson-reporter" }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes, nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "keelson.clusterMetadata" "keelson-reporter" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-reporter}
subjects:
  - {kind: ServiceAccount, name: keelson-reporter, namespace: {{ $namespace | quote }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "keelson.clusterMetadata" "keelson-reporter" }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-the-reporter
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:keelson-reporter" $namespace | quote }}
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
      message: keelson's reporter may write only the report of the node that it runs on
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "keelson.clusterMetadata" "keelson-reporter" }}
spec:
  policyName: keelson-reporter
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: keelson-reporter
  namespace: {{ $namespace | quote }}
  labels:
    app.kubernetes.io/name: keelson-reporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: keelson-reporter
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keelson-reporter
    spec:
      serviceAccountName: keelson-reporter
      priorityClassName: {{ .Values.reporter.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.reporter.nodeSelector }}
      tolerations: {{ toJson .Values.reporter.tolerations }}
      securityContext:
        # The kubelet's checkpoints and its socket are root's.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reporter
          {{- include "keelson.container" (dict "Chart" .Chart "Values" (dict "image" .Values.image "resources" .Values.reporter.resources)) | nindent 10 }}
          args: [report, --node-name=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Go's own overhead grows with the number of CPUs that it uses.
            - {name: GOMAXPROCS, value: "1"}
          ports:
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
          volumeMounts:
            # This is the directory, as the kubelet replaces the files in it. Without
            # the propagation, this pod would keep other pods' volumes mounted after they have gone.
            - {name: kubelet, mountPath: /var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
            {{- range .Values.reporter.hiddenDirs }}
            - {name: nothing, mountPath: {{ printf "/var/lib/kubelet/%s" . | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: kubelet
          hostPath: {path: {{ .Values.reporter.kubeletDir | quote }}, type: Directory}
        - name: nothing
          emptyDir: {}
{{- end }}
