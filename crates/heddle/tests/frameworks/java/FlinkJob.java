import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Counts the remainders of squares. Arguments: the gate that each task passes in mid-stream, and the output. */
public final class FlinkJob {
    private FlinkJob() {}

    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
        flink.setRuntimeMode(RuntimeExecutionMode.BATCH).setParallelism(2);
        flink.fromSequence(0, 9_999)
                .rebalance()
                .map(new Remainder(arguments[0]))
                .keyBy(count -> count.f0)
                .sum(1)
                .map(count -> count.f0 + "=" + count.f1)
                .sinkTo(FileSink.forRowFormat(new Path(arguments[1]), new SimpleStringEncoder<String>()).build());
        flink.execute("remainders");
    }

    private static final class Remainder extends RichMapFunction<Long, Tuple2<Long, Long>> {
        private static final long serialVersionUID = 1;
        private final String gate;
        private int seen;

        Remainder(String gate) {
            this.gate = gate;
        }

        @Override
        public Tuple2<Long, Long> map(Long number) throws Exception {
            if (++seen == 1_000) {
                Gate.pass(gate);
            }
            return Tuple2.of(number * number % 7, 1L);
        }
    }
}
