package graphferry.flink;

import static org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
import static org.apache.flink.api.common.typeinfo.Types.EITHER;
import static org.apache.flink.api.common.typeinfo.Types.INT;
import static org.apache.flink.api.common.typeinfo.Types.STRING;
import static org.apache.flink.api.common.typeinfo.Types.TUPLE;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.dag.Transformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamSink;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.transformations.PartitionTransformation;
import org.apache.flink.streaming.api.transformations.PhysicalTransformation;
import org.apache.flink.table.connector.ProviderContext;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.Either;

/** Reads and writes any of graphferry's stores in a DataStream job. The options are those of docs/flink.md. */
public final class Graphferry {
    /** The accumulator that counts a job's rejects, as a {@code Long}. */
    public static final String REJECTED = "graphferry.rejected";
    /** The accumulator that lists the first rejects of each source and sink, as JSON strings without their rows. */
    public static final String REJECTS = "graphferry.rejects";

    private static final TypeInformation<Either<String, byte[]>> FRAME = EITHER(STRING, BYTE_PRIMITIVE_ARRAY_TYPE_INFO);

    private Graphferry() {}

    /** The rows of a label, table or query, with only the columns of {@code type}. */
    public static DataStream<RowData> read(StreamExecutionEnvironment env, RowType type, Map<String, String> options) {
        return read(env, type, new Options(options), name -> Optional.empty());
    }

    /** Writes rows of {@code type}. A {@code DELETE} removes its element, as does a lone {@code UPDATE_BEFORE}. */
    public static DataStreamSink<?> write(DataStream<RowData> rows, RowType type, Map<String, String> options) {
        Options checked = new Options(options);
        return write(rows, type, checked, new Mapping(checked, type, List.of(), true), name -> Optional.empty());
    }

    static DataStream<RowData> read(StreamExecutionEnvironment env, RowType type, Options options, ProviderContext uids) {
        int readers = options.number("scan.parallelism", 1, env.getParallelism());
        SingleOutputStreamOperator<Either<String, byte[]>> frames = env
                .fromSource(new FrameSource(options, type), WatermarkStrategy.noWatermarks(), options.title("read"), FRAME)
                .setParallelism(readers);
        name(frames, "read", options, uids);
        DataStream<Either<String, byte[]>> counted = frames;
        boolean refuses = options.budget() == 0;
        if (!refuses) {
            SingleOutputStreamOperator<String> rejects = frames
                    .<String>flatMap((frame, out) -> {
                        if (frame.isLeft()) {
                            out.collect(frame.left());
                        }
                    }, STRING)
                    .setParallelism(readers);
            name(rejects, "pick", options, uids);
            // The branch of rejects must join the rows again, or SQL would leave it out of the job. That ends the chain.
            counted = frames.union(account(rejects.global(), FRAME, options, uids).rebalance());
        }
        SingleOutputStreamOperator<RowData> rows = counted
                .<RowData>flatMap((frame, out) -> {
                    if (frame.isRight()) {
                        ArrowReader.read(frame.right(), type, out);
                    } else if (refuses) {
                        Rejects.refuse(frame.left());
                    }
                }, InternalTypeInfo.of(type))
                .setParallelism(readers);
        return name(rows, "rows", options, uids);
    }

    static DataStreamSink<?> write(
            DataStream<RowData> rows, RowType type, Options options, Mapping mapping, ProviderContext uids) {
        int writers = options.number("sink.parallelism", 1, 1);
        if (writers > 1 && mapping.identity().isEmpty()) {
            String message = "to share rows among writers, graphferry needs `id`, `from` and `to`, `key` or a primary key";
            throw new IllegalArgumentException(message);
        }
        Batcher batcher = new Batcher(type, mapping, writers, mapping.addsOp() && align(rows));
        var batches = rows.transform("", TUPLE(INT, BYTE_PRIMITIVE_ARRAY_TYPE_INFO), batcher);
        // Another parallelism would deal the rows out anew, and lose their order.
        batches.getTransformation().setParallelism(rows.getParallelism(), rows.getTransformation().isParallelismConfigured());
        name(batches, "batch", options, uids);
        // Flink takes no unaligned checkpoints across a custom partitioner.
        var dealt = writers == 1
                ? batches.global()
                : batches.partitionCustom((Integer writer, int count) -> writer % count, batch -> batch.f0);
        var rejects = dealt.transform("", STRING, new FrameWriter(mapping)).setParallelism(writers);
        // A slow attempt could overwrite what a speculative one has written since.
        ((PhysicalTransformation<?>) rejects.getTransformation()).setSupportsConcurrentExecutionAttempts(false);
        name(rejects, "write", options, uids);
        DataStreamSink<String> end = account(rejects, STRING, options, uids).sinkTo(new DiscardingSink<>());
        uid("end", options, uids).ifPresent(end::uid);
        return end.name(options.title("end")).setParallelism(1);
    }

    /**
     * Keeps barriers from overtaking rows in the exchanges that lead to a stream, so that none comes between the halves of
     * an update. Says whether that covers all: Flink adds its own where parallelism changes. Of those, only one into a single
     * task keeps the order of changes, so no other can carry updates.
     */
    private static boolean align(DataStream<?> rows) {
        int usual = rows.getExecutionEnvironment().getParallelism();
        Predicate<Transformation<?>> isSingle = step -> (step.getParallelism() > 0 ? step.getParallelism() : usual) == 1;
        boolean coversAll = true;
        for (Transformation<?> step : rows.getTransformation().getTransitivePredecessors()) {
            if (step instanceof PartitionTransformation<?> exchange) {
                exchange.getPartitioner().disableUnalignedCheckpoints();
            } else if (isSingle.test(step)) {
                coversAll &= step.getInputs().stream().allMatch(isSingle.or(PartitionTransformation.class::isInstance));
            }
        }
        return coversAll;
    }

    private static <T> DataStream<T> account(
            DataStream<String> rejects, TypeInformation<T> nothing, Options options, ProviderContext uids) {
        return name(rejects.flatMap(new Rejects<>(options), nothing).forceNonParallel(), "rejects", options, uids);
    }

    private static <T> DataStream<T> name(
            SingleOutputStreamOperator<T> operator, String step, Options options, ProviderContext uids) {
        uid(step, options, uids).ifPresent(operator::uid);
        return operator.name(options.title(step));
    }

    private static Optional<String> uid(String step, Options options, ProviderContext uids) {
        return options.get("uid") == null ? uids.generateUid(step) : Optional.of(options.get("uid") + "-" + step);
    }
}
