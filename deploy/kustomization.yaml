# The CRD in crds/ is left out, so that deleting this never deletes shuffle servers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - keelson.yaml
configurations:
  - kustomizeconfig.yaml
