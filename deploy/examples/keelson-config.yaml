# keelson's configuration for lifecycle.yaml. The delays are short, for the demo.
apiVersion: keelson.io/v1alpha1
kind: Configuration
modules:
  lifecycle:
    agents:
      - name: node-agent
        namespace: default
        selector: app=node-agent
        taintAfter: 2s
        evictAfter: 4s
        recoverAfter: 1s
