---
apiVersion: v1
data:
  coordinator.conf: |
    RSS.jetty.http.port 19996
  log4j2.xml: |
    <Configuration>
      <Appenders>
        <File name="file" fileName="${sys:log.path}"><PatternLayout pattern="%d %p %c{1} %m%n"/></File>
      </Appenders>
      <Loggers><Root level="info"><AppenderRef ref="file"/></Root></Loggers>
    </Configuration>
  rss-env.sh: |
    # The mount hides the image's own file. Set JAVA_HOME and the like here.
  server.conf: |
    rss.server.app.expired.withoutHeartbeat 120000
    rss.server.netty.port 17005
    rss.storage.type MEMORY_LOCALFILE
    rss.server.buffer.capacity 1g
    rss.server.read.buffer.capacity 256m
kind: ConfigMap
metadata:
  creationTimestamp: "2027-01-01T10:36:11Z"
  name: uniffle
  namespace: default
  resourceVersion: "296"
  uid: 1dcc61c5-845b-4589-88d7-ea1e801c8421
---
apiVersion: uniffle.apache.org/v1alpha1
kind: RemoteShuffleService
metadata:
  creationTimestamp: "2027-01-01T10:36:11Z"
  finalizers:
  - WaitingShuffleServer
  generation: 1
  name: demo
  namespace: default
  resourceVersion: "374"
  uid: 4acab6a2-59cf-4314-a211-b836c03b7721
spec:
  configMapName: uniffle
  coordinator:
    configDir: /data/rssadmin/rss/conf
    count: 2
    excludeNodesFilePath: /config/exclude_nodes
    hostNetwork: false
    hostPathMounts:
      /var/log/rss: /logs
    httpPort: 19996
    image: uniffle:0.10.0
    logHostPath: /var/log/rss
    replicas: 1
    rpcPort: 19997
    sync: true
    xmxSize: 1G
  shuffleServer:
    configDir: /data/rssadmin/rss/conf
    drain:
      minAvailable: 2
    hostNetwork: false
    hostPathMounts:
      /mnt/a: /a
      /mnt/b: /b
    httpPort: 19996
    image: uniffle:0.10.0
    replicas: 3
    rpcPort: 19997
    securityContext:
      fsGroup: 1000
      runAsUser: 1000
    sync: true
    upgradeStrategy:
      type: FullUpgrade
    volumeMounts:
    - mountPath: /data1
      name: data
    volumes:
    - emptyDir: {}
      name: data
    xmxSize: 2G
status:
  conditions:
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    message: ""
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    message: ""
    observedGeneration: 1
    reason: ServersSynced
    status: "True"
    type: ServersSynced
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    message: ""
    observedGeneration: 1
    reason: ExclusionEffective
    status: "True"
    type: ExclusionEffective
  drainingServers: 0
  observedGeneration: 1
  phase: Running
  readyCoordinators: 2
  readyServers: 3
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    keelson.io/applied: '{"template":"81190732d0","sync":true,"replicas":3,"strategy":"d71a4429d3"}'
  creationTimestamp: "2027-01-01T10:36:11Z"
  generation: 1
  labels:
    app: rss-shuffle-server-demo
    keelson.io/managed: "true"
    uniffle.apache.org/shuffle-server: "true"
  name: rss-shuffle-server-demo
  namespace: default
  ownerReferences:
  - apiVersion: uniffle.apache.org/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: RemoteShuffleService
    name: demo
    uid: 4acab6a2-59cf-4314-a211-b836c03b7721
  resourceVersion: "371"
  uid: eab10c04-1302-43ce-a097-f506f9c8dc09
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  podManagementPolicy: OrderedReady
  replicas: 3
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: rss-shuffle-server-demo
      uniffle.apache.org/shuffle-server: "true"
  serviceName: rss-shuffle-server-demo-headless
  template:
    metadata:
      annotations:
        keelson.io/app-count-refresh: 1m0s
        keelson.io/netty-port: "17005"
        uniffle.apache.org/metrics-server-port: "19996"
        uniffle.apache.org/rss-name: demo
        uniffle.apache.org/rss-uid: 4acab6a2-59cf-4314-a211-b836c03b7721
        uniffle.apache.org/shuffle-server-port: "19997"
      labels:
        app: rss-shuffle-server-demo
        uniffle.apache.org/shuffle-server: "true"
    spec:
      containers:
      - env:
        - name: SERVER_RPC_PORT
          value: "19997"
        - name: SERVER_HTTP_PORT
          value: "19996"
        - name: RSS_COORDINATOR_QUORUM
          value: rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997
        - name: XMX_SIZE
          value: 2G
        - name: SERVICE_NAME
          value: server
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.nodeName
        - name: RSS_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        image: uniffle:0.10.0
        imagePullPolicy: Always
        lifecycle:
          preStop:
            exec:
              command:
              - /bin/sh
              - -c
              - rm -rf /a/rssdata/*;rm -rf /b/rssdata/*
        name: rss-shuffle-server
        ports:
        - containerPort: 19997
          protocol: TCP
        - containerPort: 19996
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          periodSeconds: 5
          successThreshold: 1
          tcpSocket:
            port: 19997
          timeoutSeconds: 3
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /data/rssadmin/rss/conf
          name: configuration
        - mountPath: /a
          name: mnt-a
        - mountPath: /b
          name: mnt-b
        - mountPath: /data1
          name: data
      dnsPolicy: ClusterFirst
      initContainers:
      - command:
        - sh
        - -c
        - chown -R 1000:1000 /a;chown -R 1000:1000 /b
        image: busybox:latest
        imagePullPolicy: IfNotPresent
        name: init-data-dir
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          runAsNonRoot: false
          runAsUser: 0
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /a
          name: mnt-a
        - mountPath: /b
          name: mnt-b
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 1000
        runAsUser: 1000
      serviceAccount: rss-shuffle-server-demo
      serviceAccountName: rss-shuffle-server-demo
      terminationGracePeriodSeconds: 30
      volumes:
      - emptyDir: {}
        name: data
      - configMap:
          defaultMode: 511
          name: rss-shuffle-server-demo-conf-6062552303
        name: configuration
      - hostPath:
          path: /mnt/a
          type: DirectoryOrCreate
        name: mnt-a
      - hostPath:
          path: /mnt/b
          type: DirectoryOrCreate
        name: mnt-b
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 1
      partition: 3
    type: RollingUpdate
status:
  availableReplicas: 3
  collisionCount: 0
  currentReplicas: 3
  currentRevision: rss-shuffle-server-demo-649c787c5b
  observedGeneration: 1
  readyReplicas: 3
  replicas: 3
  updateRevision: rss-shuffle-server-demo-649c787c5b
  updatedReplicas: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    deployment.kubernetes.io/revision: "1"
    keelson.io/applied: '{"template":"ca43053cde"}'
  creationTimestamp: "2027-01-01T10:36:11Z"
  generation: 1
  labels:
    app: rss-coordinator-demo-0
    keelson.io/managed: "true"
  name: rss-coordinator-demo-0
  namespace: default
  ownerReferences:
  - apiVersion: uniffle.apache.org/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: RemoteShuffleService
    name: demo
    uid: 4acab6a2-59cf-4314-a211-b836c03b7721
  resourceVersion: "365"
  uid: e7f79d0b-aaa9-4279-9d75-ef45e007026d
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: rss-coordinator-demo-0
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: rss-coordinator-demo-0
    spec:
      containers:
      - env:
        - name: COORDINATOR_RPC_PORT
          value: "19997"
        - name: COORDINATOR_HTTP_PORT
          value: "19996"
        - name: XMX_SIZE
          value: 1G
        - name: SERVICE_NAME
          value: coordinator
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.nodeName
        - name: RSS_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        image: uniffle:0.10.0
        imagePullPolicy: Always
        lifecycle:
          preStop:
            exec:
              command:
              - /bin/sh
              - -c
              - rm -rf /logs/rssdata/*
        name: rss-coordinator
        ports:
        - containerPort: 19997
          protocol: TCP
        - containerPort: 19996
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          periodSeconds: 5
          successThreshold: 1
          tcpSocket:
            port: 19997
          timeoutSeconds: 3
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /data/rssadmin/rss/conf
          name: configuration
        - mountPath: /config
          name: exclude-nodes-file
        - mountPath: /logs
          name: var-log-rss
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: rss-coordinator-demo
      serviceAccountName: rss-coordinator-demo
      terminationGracePeriodSeconds: 30
      volumes:
      - configMap:
          defaultMode: 511
          name: rss-coordinator-demo-conf-75ad83c7ab
        name: configuration
      - configMap:
          defaultMode: 511
          name: rss-coordinator-demo
        name: exclude-nodes-file
      - hostPath:
          path: /var/log/rss/rss-coordinator-demo-0
          type: DirectoryOrCreate
        name: var-log-rss
status:
  availableReplicas: 1
  conditions:
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    lastUpdateTime: "2027-01-01T10:36:11Z"
    message: Deployment has minimum availability.
    reason: MinimumReplicasAvailable
    status: "True"
    type: Available
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    lastUpdateTime: "2027-01-01T10:36:11Z"
    message: ReplicaSet "rss-coordinator-demo-0-5cf994c6d6" has successfully progressed.
    reason: NewReplicaSetAvailable
    status: "True"
    type: Progressing
  observedGeneration: 1
  readyReplicas: 1
  replicas: 1
  terminatingReplicas: 0
  updatedReplicas: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    deployment.kubernetes.io/revision: "1"
    keelson.io/applied: '{"template":"0975776185"}'
  creationTimestamp: "2027-01-01T10:36:11Z"
  generation: 1
  labels:
    app: rss-coordinator-demo-1
    keelson.io/managed: "true"
  name: rss-coordinator-demo-1
  namespace: default
  ownerReferences:
  - apiVersion: uniffle.apache.org/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: RemoteShuffleService
    name: demo
    uid: 4acab6a2-59cf-4314-a211-b836c03b7721
  resourceVersion: "372"
  uid: 29d56b74-7f78-4185-ab0f-4b16a5862ad4
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: rss-coordinator-demo-1
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: rss-coordinator-demo-1
    spec:
      containers:
      - env:
        - name: COORDINATOR_RPC_PORT
          value: "19997"
        - name: COORDINATOR_HTTP_PORT
          value: "19996"
        - name: XMX_SIZE
          value: 1G
        - name: SERVICE_NAME
          value: coordinator
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.nodeName
        - name: RSS_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        image: uniffle:0.10.0
        imagePullPolicy: Always
        lifecycle:
          preStop:
            exec:
              command:
              - /bin/sh
              - -c
              - rm -rf /logs/rssdata/*
        name: rss-coordinator
        ports:
        - containerPort: 19997
          protocol: TCP
        - containerPort: 19996
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          periodSeconds: 5
          successThreshold: 1
          tcpSocket:
            port: 19997
          timeoutSeconds: 3
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /data/rssadmin/rss/conf
          name: configuration
        - mountPath: /config
          name: exclude-nodes-file
        - mountPath: /logs
          name: var-log-rss
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: rss-coordinator-demo
      serviceAccountName: rss-coordinator-demo
      terminationGracePeriodSeconds: 30
      volumes:
      - configMap:
          defaultMode: 511
          name: rss-coordinator-demo-conf-75ad83c7ab
        name: configuration
      - configMap:
          defaultMode: 511
          name: rss-coordinator-demo
        name: exclude-nodes-file
      - hostPath:
          path: /var/log/rss/rss-coordinator-demo-1
          type: DirectoryOrCreate
        name: var-log-rss
status:
  availableReplicas: 1
  conditions:
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    lastUpdateTime: "2027-01-01T10:36:11Z"
    message: Deployment has minimum availability.
    reason: MinimumReplicasAvailable
    status: "True"
    type: Available
  - lastTransitionTime: "2027-01-01T10:36:11Z"
    lastUpdateTime: "2027-01-01T10:36:11Z"
    message: ReplicaSet "rss-coordinator-demo-1-7868b48bd" has successfully progressed.
    reason: NewReplicaSetAvailable
    status: "True"
    type: Progressing
  observedGeneration: 1
  readyReplicas: 1
  replicas: 1
  terminatingReplicas: 0
  updatedReplicas: 1
