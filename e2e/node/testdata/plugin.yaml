# A device plugin in a shell. Its pod stays Ready when the plugin dies.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: fpga-plugin, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: fpga-plugin}
  template:
    metadata:
      labels: {app: fpga-plugin, role: fpga}
    spec:
      tolerations:
        - {key: keelson.io/agent-unhealthy, operator: Exists}
      containers:
        - name: plugin
          image: docker.io/library/busybox:1.37
          command: [sh, -c, "trap exit TERM; agent example.com/fpga & echo $! >/pid; sleep infinity & wait"]
          env:
            - {name: GOMAXPROCS, value: "2"}
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}
