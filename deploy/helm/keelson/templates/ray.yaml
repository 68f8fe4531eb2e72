{{- if .Values.config.modules.ray.enabled }}
{{ include "keelson.role" (list . "keelson-ray") }}
rules:
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch, patch] # patch is for a finalizer
  - apiGroups: [ray.io]
    resources: [rayclusters/finalizers]
    verbs: [update]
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
          {{- end }})
{{- end }}
{{- end }}
