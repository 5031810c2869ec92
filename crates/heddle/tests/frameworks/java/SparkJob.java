import java.util.stream.LongStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Counts the remainders of squares, and reads the one shuffle twice. Arguments: the gates that each map task passes,
 * that the driver passes before each reading, and that each reduce task passes after its fetch; and the output.
 */
public final class SparkJob {
    private SparkJob() {}

    public static void main(String[] arguments) throws Exception {
        String maps = arguments[0];
        String driver = arguments[1];
        String reduces = arguments[2];
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
            JavaPairRDD<Long, Long> counts = spark.parallelize(LongStream.range(0, 10_000).boxed().toList(), 2)
                    .mapPartitions(numbers -> through(maps, numbers))
                    .mapToPair(number -> new Tuple2<>(number * number % 7, 1L))
                    .reduceByKey(Long::sum, 2);
            counts.count();
            for (int reading = 1; reading <= 2; reading++) {
                Gate.pass(driver);
                counts.mapPartitions(fetched -> through(reduces, fetched))
                        .map(count -> count._1() + "=" + count._2())
                        .saveAsTextFile(arguments[3] + "/" + reading);
            }
        }
    }

    private static <T> T through(String gate, T items) throws Exception {
        Gate.pass(gate);
        return items;
    }
}
