# A small Uniffle cluster. Replace the image with your own build of Uniffle 0.9.0 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: uniffle
data:
  # keelson never edits this ConfigMap. Pods mount a copy, to which keelson adds the ports, the coordinators'
  # addresses and the paths.
  coordinator.conf: |
    # Uniffle's defaults suit a small cluster.
  server.conf: |
    rss.storage.type MEMORY_LOCALFILE
    rss.server.buffer.capacity 1g
    rss.server.read.buffer.capacity 256m
  rss-env.sh: |
    # This file hides the image's own, and Uniffle does not start without Hadoop's classes.
    HADOOP_HOME=/data/rssadmin/hadoop
  log4j2.xml: |
    <Configuration>
      <Appenders>
        <RollingFile name="file" fileName="${sys:log.path}" filePattern="${sys:log.path}.%i">
          <PatternLayout pattern="%d %p %c{1} %m%n"/>
          <SizeBasedTriggeringPolicy size="100MB"/>
        </RollingFile>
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
