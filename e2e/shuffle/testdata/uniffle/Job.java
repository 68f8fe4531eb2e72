import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.sql.SparkSession;

/**
 * A Spark job that a test steps through. For each line of standard input it does one thing, and prints one line.
 * "shuffle" writes a new shuffle and reads it. "reread" reads every earlier shuffle again. The job ends with its input.
 * A local master retries no task, so any lost data ends it with an error.
 */
public class Job {
  public static void main(String[] args) throws Exception {
    long rows = Long.parseLong(args[0]);
    try (SparkSession spark = SparkSession.builder().appName("keelson").master("local[2]").getOrCreate()) {
      List<JavaRDD<Long>> shuffles = new ArrayList<>();
      BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
      System.out.println("started");
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        int first = 0;
        if (line.equals("shuffle")) {
          first = shuffles.size();
          shuffles.add(spark.range(0, rows, 1, 4).repartition(12).javaRDD());
        }
        long sum = 0;
        for (JavaRDD<Long> shuffle : shuffles.subList(first, shuffles.size())) {
          for (long value : shuffle.collect()) {
            sum += value;
          }
        }
        System.out.println(sum);
      }
    }
  }
}
