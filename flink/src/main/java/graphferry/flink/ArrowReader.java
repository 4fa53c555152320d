package graphferry.flink;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.IntFunction;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeUtils;
import org.apache.flink.util.Collector;

/** Makes rows of an Arrow IPC stream whose columns have the {@link Types} that were asked for. */
final class ArrowReader {
    /** A marker and a length come before each message. */
    private static final int PREFIX = 8;

    private final ByteBuffer bytes;
    private final RecordBatch batch;
    private final int body;
    private int nodes;
    private int buffers;

    private ArrowReader(ByteBuffer bytes, RecordBatch batch, int body) {
        this.bytes = bytes;
        this.batch = batch;
        this.body = body;
    }

    static void read(byte[] stream, RowType type, Collector<RowData> out) {
        ByteBuffer bytes = ByteBuffer.wrap(stream).order(ByteOrder.LITTLE_ENDIAN);
        for (int at = 0, size; (size = bytes.getInt(at + 4)) > 0; ) {
            Message message = Message.getRootAsMessage(bytes.slice(at + PREFIX, size));
            int body = at + PREFIX + size;
            if (message.headerType() == MessageHeader.RecordBatch) {
                new ArrowReader(bytes, (RecordBatch) message.header(new RecordBatch()), body).emit(type, out);
            }
            at = body + (int) message.bodyLength();
        }
    }

    private void emit(RowType type, Collector<RowData> out) {
        IntFunction<?>[] columns = new IntFunction<?>[type.getFieldCount()];
        Arrays.setAll(columns, index -> column(type.getFieldNames().get(index), type.getTypeAt(index)));
        for (int row = 0, rows = (int) batch.length(); row < rows; row++) {
            GenericRowData values = new GenericRowData(columns.length);
            for (int index = 0; index < columns.length; index++) {
                values.setField(index, columns[index].apply(row));
            }
            out.collect(values);
        }
    }

    private IntFunction<?> column(String name, LogicalType type) {
        boolean hasNulls = batch.nodes(nodes++).nullCount() > 0;
        if (hasNulls && !type.isNullable()) {
            // Flink would take it for zero.
            String message = "`" + name + "` is NOT NULL or in the primary key, but the source has a null there";
            throw new SuppressRestartsException(new IllegalArgumentException(message));
        }
        int validity = nextBuffer();
        IntFunction<?> values = values(name, type, nextBuffer());
        return hasNulls ? row -> bit(validity, row) ? values.apply(row) : null : values;
    }

    private IntFunction<?> values(String name, LogicalType type, int at) {
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> row -> bit(at, row);
            case TINYINT -> row -> bytes.get(at + row);
            case SMALLINT -> row -> bytes.getShort(at + 2 * row);
            case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> row -> intAt(at, row);
            case BIGINT -> row -> bytes.getLong(at + 8 * row);
            case FLOAT -> row -> bytes.getFloat(at + 4 * row);
            case DOUBLE -> row -> bytes.getDouble(at + 8 * row);
            case DECIMAL -> row -> decimal(at + 16 * row, (DecimalType) type);
            case CHAR, VARCHAR -> {
                int data = nextBuffer();
                yield row -> StringData.fromBytes(bytes.array(), data + intAt(at, row), length(at, row));
            }
            case BINARY, VARBINARY -> {
                int data = nextBuffer();
                yield row -> Arrays.copyOfRange(bytes.array(), data + intAt(at, row), data + intAt(at, row + 1));
            }
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> {
                int ticks = Types.ticksPerMillisecond(type);
                yield row -> {
                    long time = bytes.getLong(at + 8 * row);
                    int nanos = Math.floorMod(time, ticks) * (1_000_000 / ticks);
                    return TimestampData.fromEpochMillis(Math.floorDiv(time, ticks), nanos);
                };
            }
            case ARRAY -> {
                IntFunction<?> items = column(name, Types.item(type));
                Class<?> kind = LogicalTypeUtils.toInternalConversionClass(Types.item(type));
                yield row -> {
                    Object[] array = (Object[]) Array.newInstance(kind, length(at, row));
                    Arrays.setAll(array, index -> items.apply(intAt(at, row) + index));
                    return new GenericArrayData(array);
                };
            }
            default -> throw Types.unsupported(type);
        };
    }

    private int nextBuffer() {
        return body + (int) batch.buffers(buffers++).offset();
    }

    private boolean bit(int at, int row) {
        return (bytes.get(at + row / 8) >> row % 8 & 1) == 1;
    }

    private int intAt(int at, int row) {
        return bytes.getInt(at + 4 * row);
    }

    private int length(int offsets, int row) {
        return intAt(offsets, row + 1) - intAt(offsets, row);
    }

    private DecimalData decimal(int at, DecimalType type) {
        byte[] bigEndian = ByteBuffer.allocate(16).putLong(bytes.getLong(at + 8)).putLong(bytes.getLong(at)).array();
        return DecimalData.fromUnscaledBytes(bigEndian, type.getPrecision(), type.getScale());
    }
}
