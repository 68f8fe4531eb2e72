# This configuration makes keelson watch the agents in ../gpu-plugin.yaml and ../lifecycle.yaml.
# The delays are short so that the demo is quick.
apiVersion: keelson.io/v1alpha1
kind: Configuration
modules:
  lifecycle:
    agents:
      - name: gpu-plugin
        namespace: default
        selector: app=gpu-plugin
        devices: [nvidia.com/gpu]
        handler: node
        drainShuffle: false
        taintAfter: 1s
        repair: {after: 2s, restarts: 1, condition: GPUPluginFailed}
        evictAfter: 3s
        evictRequesting: [nvidia.com/gpu]
        recoverAfter: 1s
      - name: node-agent
        namespace: default
        selector: app=node-agent
        taintAfter: 2s
        evictAfter: 4s
        recoverAfter: 1s
