# A small Uniffle cluster. Name your own build of the Uniffle image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: uniffle
data:
  # keelson adds the ports, the quorum and the paths, in a copy of its own.
  coordinator.conf: |
    # These two short periods make the demo's drain quick. Leave them out in production.
    rss.coordinator.exclude.nodes.check.interval.ms 200
  server.conf: |
    rss.server.app.expired.withoutHeartbeat 1000
    rss.storage.type MEMORY_LOCALFILE
    rss.server.buffer.capacity 1g
    rss.server.read.buffer.capacity 256m
  rss-env.sh: |
    # The mount hides the image's own file. Set JAVA_HOME and the like here.
  log4j2.xml: |
    <Configuration>
      <Appenders>
        <File name="file" fileName="${sys:log.path}"><PatternLayout pattern="%d %p %c{1} %m%n"/></File>
      </Appenders>
      <Loggers><Root level="info"><AppenderRef ref="file"/></Root></Loggers>
    </Configuration>
---
apiVersion: uniffle.apache.org/v1alpha1
kind: RemoteShuffleService
metadata:
  name: demo
spec:
  configMapName: uniffle
  coordinator:
    image: uniffle:0.10.0
    xmxSize: 1G
    configDir: /data/rssadmin/rss/conf
    hostNetwork: false
  shuffleServer:
    image: uniffle:0.10.0
    xmxSize: 2G
    configDir: /data/rssadmin/rss/conf
    hostNetwork: false
    replicas: 3
    sync: true
    upgradeStrategy: {type: FullUpgrade}
    volumes:
      - {name: data, emptyDir: {}}
    volumeMounts:
      - {name: data, mountPath: /data1}
