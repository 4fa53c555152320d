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
    private static final int RETRACT_MILLIS = 10_000;
    private static final StringData DELETE = StringData.fromBytes(new byte[] {'-'});

    private record Retracted(Object[] values, long time) {}

    private final RowDataSerializer serializer;
    private final RowType sent;
    private final boolean addsOp;
    private final RowData.FieldGetter[] getters;
    private final int[] identity;
    private final int writers;
    private transient ArrowWriter[] batches;
    /**
     * Each {@code UPDATE_BEFORE} whose element has had no change since. It is a delete if a filter has dropped the other
     * half, but to delete a vertex that is only updated would take its edges too.
     */
    private transient Map<List<Object>, Retracted> retracted;

    Batcher(RowType input, Mapping mapping, int writers) {
        serializer = new RowDataSerializer(input);
        sent = mapping.sent();
        addsOp = mapping.addsOp();
        List<String> names = sent.getFieldNames();
        getters = names.subList(0, names.size() - (addsOp ? 1 : 0)).stream()
                .map(input::getFieldIndex)
                .map(index -> RowData.createFieldGetter(input.getTypeAt(index).copy(true), index))
                .toArray(RowData.FieldGetter[]::new);
        identity = Stream.concat(mapping.identity().stream(), Mapping.LABELS.stream().filter(names::contains))
                .mapToInt(names::indexOf)
                .toArray();
        this.writers = writers;
    }

    @Override
    public void open() throws Exception {
        super.open();
        batches = new ArrowWriter[writers];
        retracted = new LinkedHashMap<>();
        getProcessingTimeService().scheduleWithFixedDelay(this::linger, LINGER_MILLIS, LINGER_MILLIS);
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
            Object[] values = values(serializer.copy(row), DELETE);
            retracted.put(key(values), new Retracted(values, getProcessingTimeService().getCurrentProcessingTime()));
            return;
        }
        Object[] values = values(row, kind == RowKind.DELETE ? DELETE : null);
        if (!retracted.isEmpty()) {
            retracted.remove(key(values));
        }
        add(values);
    }

    private Object[] values(RowData row, StringData op) {
        Object[] values = new Object[sent.getFieldCount()];
        for (int index = 0; index < values.length; index++) {
            values[index] = index < getters.length ? getters[index].getFieldOrNull(row) : op;
        }
        return values;
    }

    private List<Object> key(Object[] values) {
        Object[] key = new Object[identity.length];
        Arrays.setAll(key, at -> values[identity[at]] instanceof byte[] it ? ByteBuffer.wrap(it) : values[identity[at]]);
        return Arrays.asList(key);
    }

    private void add(Object[] values) {
        int writer = writers == 1 ? 0 : MathUtils.murmurHash(key(values).hashCode()) % writers;
        if (batches[writer] == null) {
            batches[writer] = new ArrowWriter(sent);
        }
        batches[writer].add(values);
        if (batches[writer].bytes() >= Math.max(BYTES_OF_ALL / writers, LEAST_BYTES)) {
            emit(writer);
        }
    }

    private void emit(int writer) {
        if (batches[writer] != null) {
            output.collect(new StreamRecord<>(Tuple2.of(writer, batches[writer].finish())));
            batches[writer] = null;
        }
    }

    /** With the deletes of the rows that were retracted before a time. */
    private void emitAll(long before) {
        for (var rows = retracted.values().iterator(); rows.hasNext(); rows.remove()) {
            Retracted row = rows.next();
            if (row.time() >= before) {
                break;
            }
            add(row.values());
        }
        for (int writer = 0; writer < writers; writer++) {
            emit(writer);
        }
    }

    /** An aligned barrier never parts the halves of an update. Without barriers, time must tell that none will follow. */
    private void linger(long now) {
        boolean hasBarriers = CheckpointingOptions.isCheckpointingEnabled(getContainingTask().getJobConfiguration());
        emitAll(hasBarriers ? Long.MIN_VALUE : now - RETRACT_MILLIS);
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
