---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-sigs/scheduler-plugins/pull/50
    controller-gen.kubebuilder.io/version: v0.23.0
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    shortNames:
    - pg
    - pgs
    singular: podgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Current phase of PodGroup.
      jsonPath: .status.phase
      name: Phase
      type: string
    - description: MinMember defines the minimal number of members/tasks to run the
        pod group.
      jsonPath: .spec.minMember
      name: MinMember
      type: integer
    - description: The number of actively running pods.
      jsonPath: .status.running
      name: Running
      type: integer
    - description: The number of pods which reached phase Succeeded.
      jsonPath: .status.succeeded
      name: Succeeded
      type: integer
    - description: The number of pods which reached phase Failed.
      jsonPath: .status.failed
      name: Failed
      type: integer
    - description: Age is the time PodGroup was created.
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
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
            properties:
              minMember:
                format: int32
                minimum: 1
                type: integer
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                type: object
              scheduleTimeoutSeconds:
                format: int32
                type: integer
            type: object
          status:
            properties:
              failed:
                format: int32
                type: integer
              occupiedBy:
                type: string
              phase:
                type: string
              running:
                format: int32
                type: integer
              scheduleStartTime:
                format: date-time
                type: string
              succeeded:
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
