{{- if .Values.config.modules.ray.enabled }}
{{ include "keelson.role" (list . "keelson-ray") }}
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
{{- range $kind, $path := dict "Mutating" "mutate" "Validating" "validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
{{ include "keelson.webhookMetadata" (list $ "keelson-ray") }}
webhooks:
  - name: {{ $path }}.ray.keelson.io
    {{- include "keelson.webhook" (list $ (printf "/%s-ray-io-v1-raycluster" $path)) | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    {{- if eq $kind "Mutating" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
    rules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayclusters/status], operations: [CREATE, UPDATE]}
    {{- with $.Values.config.modules.ray.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    # Scaling, suspension, placement and finalizers go through while keelson is down.
    matchConditions:
      - name: touches-protection
        expression: >-
          oldObject == null || object.?spec.?managedBy != oldObject.?spec.?managedBy ||
          oldObject.metadata.?annotations[?'keelson.io/ray-profile'].hasValue() && !has(object.metadata.deletionTimestamp) && (
          request.requestKind.version != 'v1' ||
          object.metadata.?annotations[?'keelson.io/ray-profile'] != oldObject.metadata.?annotations[?'keelson.io/ray-profile']
          {{- range list "rayVersion" "networkPolicy" "headGroupSpec.?headService" "authOptions" "tlsOptions" "autoscalerOptions" "enableInTreeAutoscaling" "headGroupSpec.?enableIngress" "headGroupSpec.template.?spec.?serviceAccountName" "headGroupSpec.?rayStartParams" }}
          || object.spec.?{{ . }} != oldObject.spec.?{{ . }}
          {{- end }}
          {{- range list "containers" "initContainers" "volumes" }}
          || object.spec.headGroupSpec.template.?spec.?{{ . }} != oldObject.spec.headGroupSpec.template.?spec.?{{ . }}
          || object.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?{{ . }}) != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template.?spec.?{{ . }})
          {{- end }}
          || object.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject'] != oldObject.spec.headGroupSpec.template.?metadata.?labels[?'keelson.io/ray-inject']
          || object.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']])
          != oldObject.spec.?workerGroupSpecs.orValue([]).map(g, [g.template.?metadata.?labels[?'keelson.io/ray-inject'], g.?rayStartParams[?'node-ip-address']]))
  {{- if eq $kind "Mutating" }}
  # The pods of a cluster that gets TLS as they are created. None may start without it.
  - name: pods.ray.keelson.io
    {{- include "keelson.webhook" (list $ "/mutate-ray-pod") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: keelson.io/ray-inject, operator: Exists}
  # Redis cleanup pods, whose token may be gone already.
  - name: cleanup.ray.keelson.io
    {{- include "keelson.webhook" (list $ "/mutate-ray-pod") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchLabels: {ray.io/node-type: redis-cleanup}
      matchExpressions:
        - {key: keelson.io/ray-inject, operator: DoesNotExist}
  {{- end }}
{{- end }}
{{- end }}
