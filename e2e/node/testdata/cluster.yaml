# The guest can reach no registry, and Uniffle's pods ask for their image to be pulled at each start.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: never-pull}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{containers: object.spec.containers.map(c,
            Object.spec.containers{name: c.name, imagePullPolicy: "Never"})}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: never-pull}
spec: {policyName: never-pull}
---
# The rest runs kube-network-policies, which enforces NetworkPolicies.
apiVersion: v1
kind: ServiceAccount
metadata: {name: network-policies, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: network-policies}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: network-policies, namespace: kube-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: network-policies, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: network-policies}
  template:
    metadata:
      labels: {app: network-policies}
    spec:
      serviceAccountName: network-policies
      hostNetwork: true
      containers:
        - name: network-policies
          image: network-policies:test
          command: [/network-policies, --fail-open=false, --disable-nri]
          env:
            - {name: GOMAXPROCS, value: "2"}
          securityContext: {privileged: true}
