# The chart links each alert to the section of its name in docs/runbook.md.
groups:
  - name: keelson
    rules:
      - alert: KeelsonHasNoLeader
        expr: absent(keelson_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No replica of keelson is known to hold the Lease.}
      - alert: KeelsonModuleDegraded
        expr: max by (module) (keelson_module_degraded) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Module {{ $labels.module }} lacks a permission or an API."}
      - alert: KeelsonObjectUndecodable
        expr: max by (crd) (keelson_undecodable_objects) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} objects of {{ $labels.crd }} have a field that keelson cannot decode."}
      - alert: KeelsonReconcilesFail
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="keelson-metrics"}[20m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Controller {{ $labels.controller }} keeps failing."}
      - alert: KeelsonPanicked
        expr: sum(increase(keelson_panics_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: A part of keelson panicked.}
      - alert: KeelsonPodsRejected
        expr: max by (reason) (increase(keelson_scheduler_kubelet_rejections_total{scheduler!="default-scheduler"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A kubelet rejected a pod with {{ $labels.reason }}."}
      - alert: KeelsonPodsWaitForZones
        expr: max(keelson_scheduler_fragmented_pods) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} pods fit a node, but none of its NUMA zones."}
      - alert: KeelsonPodsTooLargeForZones
        expr: max(keelson_scheduler_oversized_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} pods are too large for the NUMA zones of every node."}
      - alert: KeelsonReportMalformed
        expr: max(keelson_scheduler_malformed_reports) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} topology reports cannot be read."}
      - alert: KeelsonReportStale
        expr: max(keelson_scheduler_stale_reports) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The reporter has stopped writing on {{ $value }} nodes."}
      - alert: KeelsonShuffleNotReady
        expr: max by (namespace, name) (keelson_shuffle_service_ready) == 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Shuffle service {{ $labels.namespace }}/{{ $labels.name }} is not Ready."}
      - alert: KeelsonDrainIsSlow
        expr: max by (namespace, name) (keelson_shuffle_servers{state="draining"}) > 0
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "Shuffle service {{ $labels.namespace }}/{{ $labels.name }} has been draining for 6 hours."}
      - alert: KeelsonAgentUnhealthy
        expr: max by (agent) (keelson_lifecycle_nodes{health="unhealthy"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Agent {{ $labels.agent }} is unhealthy on {{ $value }} nodes."}
      - alert: KeelsonLifecycleHalted
        expr: max by (agent) (keelson_lifecycle_halted) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Agent {{ $labels.agent }} fails on so many nodes that keelson has stopped acting."}
      - alert: KeelsonRayUnprotected
        expr: max(keelson_ray_unprotected_clusters) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} RayClusters have no token."}
