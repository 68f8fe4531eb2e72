{{- if ne .Release.Namespace (.Values.config.namespace | default .Release.Namespace) }}
{{- fail "config.namespace: must be the release's namespace, where the daemon's rights are" }}
{{- end }}
{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "keelson.metadata" (list . "keelson") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "keelson.metadata" (list . "keelson") }}
data:
  config.yaml: |
    {{- include "keelson.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "keelson.metadata" (list . "keelson") }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "keelson.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        {{- merge (include "keelson.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "keelson.io/config-checksum" (include "keelson.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: keelson
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- include "keelson.pod" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "keelson.selector" . | nindent 14 }}
      containers:
        - name: keelson
          {{- include "keelson.container" . | nindent 10 }}
          args: [run, --config=/etc/keelson/config.yaml]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KEELSON_IMAGE
              value: {{ include "keelson.image" . | quote }}
          ports:
            - {name: metrics, containerPort: {{ include "keelson.port" (list . "metrics" 8080) }}}
            - {name: health, containerPort: {{ include "keelson.port" (list . "health" 8081) }}}
            - {name: webhook, containerPort: {{ include "keelson.port" (list . "webhook" 9443) }}}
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
            {{- if include "keelson.certManager" . }}
            - {name: tls, mountPath: /var/run/keelson/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: keelson}
        {{- if include "keelson.certManager" . }}
        - name: tls
          secret: {secretName: keelson-webhook-tls}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "keelson.metadata" (list . "keelson") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "keelson.selector" . | nindent 6 }}
{{- if include "keelson.webhooks" . }}
---
apiVersion: v1
kind: Service
{{ include "keelson.metadata" (list . "keelson-webhook") }}
spec:
  selector:
    {{- include "keelson.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- end }}
