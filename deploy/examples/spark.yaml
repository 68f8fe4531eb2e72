# Spark settings that pin each executor to one NUMA zone, and send shuffle data to the Uniffle cluster in shuffle.yaml.
# Mount this ConfigMap, and pass its spark-defaults.conf to spark-submit with --properties-file.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spark-defaults
data:
  spark-defaults.conf: |
    spark.kubernetes.executor.scheduler.name  keelson
    # Spark sets no CPU limit by itself. Equal, whole requests and limits give
    # Guaranteed QoS with exclusive CPUs; memory is always requested at its limit.
    spark.executor.cores                      4
    spark.kubernetes.executor.request.cores   4
    spark.kubernetes.executor.limit.cores     4
    spark.executor.memory                     8g

    spark.shuffle.manager         org.apache.spark.shuffle.RssShuffleManager
    spark.serializer              org.apache.spark.serializer.KryoSerializer
    spark.rss.storage.type        MEMORY_LOCALFILE
    spark.rss.coordinator.quorum  rss-coordinator-demo-0-headless:19997,rss-coordinator-demo-1-headless:19997
