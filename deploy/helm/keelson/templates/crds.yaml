{{- if .Values.crds.customNodeResource }}
{{- $crd := .Files.Get "files/node.katalyst.kubewharf.io_customnoderesources.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled") }}
{{ toYaml $crd }}
{{- end }}
