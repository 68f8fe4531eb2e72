---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: customnodeconfigs.config.katalyst.kubewharf.io
spec:
  group: config.katalyst.kubewharf.io
  names:
    kind: CustomNodeConfig
    listKind: CustomNodeConfigList
    plural: customnodeconfigs
    shortNames:
    - cnc
    singular: customnodeconfig
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
          status:
            properties:
              katalystCustomConfigList:
                items:
                  properties:
                    configName:
                      type: string
                    configNamespace:
                      type: string
                    configType:
                      properties:
                        group:
                          type: string
                        resource:
                          type: string
                        version:
                          type: string
                      required:
                      - group
                      - resource
                      - version
                      type: object
                    hash:
                      type: string
                  required:
                  - configName
                  - configNamespace
                  - configType
                  - hash
                  type: object
                type: array
              serviceProfileConfigList:
                items:
                  properties:
                    configName:
                      type: string
                    configNamespace:
                      type: string
                    configType:
                      properties:
                        group:
                          type: string
                        resource:
                          type: string
                        version:
                          type: string
                      required:
                      - group
                      - resource
                      - version
                      type: object
                    hash:
                      type: string
                  required:
                  - configName
                  - configNamespace
                  - configType
                  - hash
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
