{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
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
        {{- include "keelson.selector" . | nindent 8 }}
      annotations:
        keelson.io/config-checksum: {{ include "keelson.config" . | sha256sum }}
    spec:
      serviceAccountName: keelson
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "keelson.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: keelson
          image: {{ include "keelson.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/keelson, readOnly: true}
      volumes:
        - name: config
          configMap: {name: keelson}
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
