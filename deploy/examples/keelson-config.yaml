# This configuration makes keelson watch the agent in lifecycle.yaml. The delays are short so that the demo is quick.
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
