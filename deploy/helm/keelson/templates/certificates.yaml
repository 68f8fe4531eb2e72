{{- if include "keelson.certManager" . }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "keelson.metadata" (list . "keelson-self-signed") }}
spec:
  selfSigned: {}
---
# The CA keeps its key, so that a renewal never leaves the CA bundles behind.
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "keelson.metadata" (list . "keelson-ca") }}
spec:
  isCA: true
  commonName: keelson-ca
  secretName: keelson-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: keelson-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "keelson.metadata" (list . "keelson-ca") }}
spec:
  ca: {secretName: keelson-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "keelson.metadata" (list . "keelson-webhook") }}
spec:
  secretName: keelson-webhook-tls
  dnsNames: [keelson-webhook.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "keelson-ca") | toJson }}
{{- end }}
