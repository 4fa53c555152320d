package graphferry.flink;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.typeutils.RowDataSerializer;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.MathUtils;

/**
 * Gathers rows into an Arrow stream for each writer, so that Flink shuffles columns and serialises no row. The changes
 * of one element all go to one writer, in their order.
 */
final class Batcher extends AbstractStreamOperator<Tuple2<Integer, byte[]>>
        implements OneInputStreamOperator<RowData, Tuple2<Integer, byte[]>> {
    private static final long serialVersionUID = 1;
    private static final int BYTES_OF_ALL = 1 << 20;
    private static final int LEAST_BYTES = 64 << 10;
    private static final int LINGER_MILLIS = 200;
    /** Not a time: a task that was held up has not seen what came meanwhile. */
    private static final int LINGERS_TO_RETRACT = 50;

    private static final RowData DELETE = GenericRowData.of(StringData.fromString("-"));
    private static final RowData WRITE = new GenericRowData(1);

    private record Retracted(RowData row, long lingers) {}

    private final RowDataSerializer serializer;
    private final RowType sent;
    private final boolean addsOp;
    /** For each column that is sent but {@code ~op}, its place in the input. */
    private final int[] fields;

    private final RowData.FieldGetter[] identity;
    private final int writers;
    private final boolean isAligned;
    private transient ArrowWriter[] batches;
    private transient int batchBytes;
    private transient long lingers;
    /** Why an {@code UPDATE_BEFORE} cannot be taken, if it cannot. */
    private transient String refusal;
    /**
     * Each {@code UPDATE_BEFORE} whose element has had no change since. It is a delete if a filter has dropped the other
     * half, but to delete a vertex that is only updated would take its edges too.
     */
    private transient Map<List<Object>, Retracted> retracted;

    /** {@code isAligned} says that no barrier overtakes rows on their way here, whatever the job's settings. */
    Batcher(RowType input, Mapping mapping, int writers, boolean isAligned) {
        serializer = new RowDataSerializer(input);
        sent = mapping.sent();
        addsOp = mapping.addsOp();
        List<String> names = sent.getFieldNames();
        fields = names.subList(0, names.size() - (addsOp ? 1 : 0)).stream().mapToInt(input::getFieldIndex).toArray();
        identity = Stream.concat(mapping.identity().stream(), Mapping.LABELS.stream().filter(names::contains))
                .map(input::getFieldIndex)
                .map(index -> RowData.createFieldGetter(input.getTypeAt(index).copy(true), index))
                .toArray(RowData.FieldGetter[]::new);
        this.writers = writers;
        this.isAligned = isAligned;
    }

    @Override
    public void open() throws Exception {
        super.open();
        batches = Stream.generate(() -> new ArrowWriter(sent, fields)).limit(writers).toArray(ArrowWriter[]::new);
        batchBytes = Math.max(BYTES_OF_ALL / writers, LEAST_BYTES);
        retracted = new LinkedHashMap<>();
        if (!isAligned && CheckpointingOptions.isUnalignedCheckpointEnabled(getContainingTask().getJobConfiguration())) {
            refusal = "an unaligned checkpoint could part the halves of an update, and graphferry would delete its element:"
                    + " use aligned checkpoints, or put global() before each operator that has a parallelism of 1";
        }
        getProcessingTimeService().scheduleWithFixedDelay(time -> linger(), LINGER_MILLIS, LINGER_MILLIS);
    }

    @Override
    public void processElement(StreamRecord<RowData> record) {
        RowData row = record.getValue();
        RowKind kind = row.getRowKind();
        if (!addsOp && (kind == RowKind.DELETE || kind == RowKind.UPDATE_BEFORE)) {
            String message = "to delete a row, graphferry needs `id`, `from` and `to`, or `key`, and no column `~op`";
            throw new SuppressRestartsException(new IllegalArgumentException(message));
        }
        if (kind == RowKind.UPDATE_BEFORE) {
            if (refusal != null) {
                throw new SuppressRestartsException(new IllegalArgumentException(refusal));
            }
            RowData kept = serializer.copy(row);
            retracted.put(key(kept), new Retracted(kept, lingers));
            return;
        }
        if (!retracted.isEmpty()) {
            retracted.remove(key(row));
        }
        add(row, kind == RowKind.DELETE ? DELETE : WRITE);
    }

    private List<Object> key(RowData row) {
        Object[] key = new Object[identity.length];
        Arrays.setAll(key, at -> identity[at].getFieldOrNull(row));
        Arrays.setAll(key, at -> key[at] instanceof byte[] bytes ? ByteBuffer.wrap(bytes) : key[at]);
        return Arrays.asList(key);
    }

    private void add(RowData row, RowData op) {
        int writer = writers == 1 ? 0 : MathUtils.murmurHash(key(row).hashCode()) % writers;
        ArrowWriter batch = batches[writer];
        batch.add(row);
        if (addsOp) {
            batch.addLast(op);
        }
        if (batch.bytes() >= batchBytes) {
            emit(writer);
        }
    }

    private void emit(int writer) {
        if (batches[writer].bytes() > 0) {
            output.collect(new StreamRecord<>(Tuple2.of(writer, batches[writer].finish())));
        }
    }

    /** With the deletes of the rows that were retracted before so many lingers. */
    private void emitAll(long before) {
        for (var rows = retracted.values().iterator(); rows.hasNext(); rows.remove()) {
            Retracted row = rows.next();
            if (row.lingers() >= before) {
                break;
            }
            add(row.row(), DELETE);
        }
        for (int writer = 0; writer < writers; writer++) {
            emit(writer);
        }
    }

    /** An aligned barrier never parts the halves of an update. Without barriers, time must tell that none will follow. */
    private void linger() {
        boolean hasBarriers = CheckpointingOptions.isCheckpointingEnabled(getContainingTask().getJobConfiguration());
        emitAll(hasBarriers ? Long.MIN_VALUE : ++lingers - LINGERS_TO_RETRACT);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
        emitAll(Long.MAX_VALUE);
    }

    @Override
    public void finish() {
        emitAll(Long.MAX_VALUE);
    }
}
