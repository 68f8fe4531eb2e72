# What the black-box suite needs of an install, on any cluster.
config:
  modules:
    lifecycle:
      maxUnhealthy: 100%
      maxUnhealthyPerZone: 100%
      agents:
        - name: e2e
          namespace: keelson-e2e
          selector: app=e2e-agent
          nodeSelector: keelson.io/e2e-agent
          handler: node
          taintAfter: 1s
          evictAfter: 2s
          evictSelector: app=e2e-victim
          recoverAfter: 1s
