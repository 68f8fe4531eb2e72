{{- $files := list }}
{{- if .Values.crds.customNodeResource }}
{{- $files = append $files "node.katalyst.kubewharf.io_customnoderesources.yaml" }}
{{- end }}
{{- $served := .Capabilities.APIVersions.Has "topology.node.k8s.io/v1alpha2" }}
{{- $wanted := .Values.crds.nodeResourceTopology }}
{{- if and .Values.reporter.enabled (not $wanted) }}
{{- /* Once the release has made the CRD it goes on holding it, or a rollback would fail. */}}
{{- $stored := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "noderesourcetopologies.topology.node.k8s.io" }}
{{- $wanted = or (not $served) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) .Release.Name) }}
{{- end }}
{{- if $wanted }}
{{- $files = append $files "topology.node.k8s.io_noderesourcetopologies.yaml" }}
{{- end }}
{{- range $files }}
{{- $crd := $.Files.Get (printf "files/%s" .) | fromYaml }}
{{- $_ := merge $crd.metadata.annotations (dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled") }}
---
{{ toYaml $crd }}
{{- end }}
