{{- if .Values.config.modules.shuffle.enabled }}
{{ include "keelson.role" (list . "keelson-shuffle") }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "keelson.webhookMetadata" (list . "keelson-shuffle") }}
webhooks:
  - name: spec.shuffle.keelson.io
    {{- include "keelson.webhook" (list . "/validate-remoteshuffleservice") | nindent 4 }}
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [uniffle.apache.org], apiVersions: [v1alpha1], resources: [remoteshuffleservices], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: changes-spec
        expression: oldObject == null || object.spec != oldObject.spec
  - name: delete.shuffle.keelson.io
    {{- include "keelson.webhook" (list . "/validate-shuffle-server") | nindent 4 }}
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
    {{- include "keelson.webhook" (list . "/validate-shuffle-server") | nindent 4 }}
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
    {{- include "keelson.webhook" (list . "/validate-shuffle-server") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
    matchConditions:
      - name: named-like-a-server
        expression: request.name.startsWith('rss-shuffle-server-')
{{- end }}
