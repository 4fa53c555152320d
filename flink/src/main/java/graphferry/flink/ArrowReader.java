package graphferry.flink;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.columnar.ColumnarArrayData;
import org.apache.flink.table.data.columnar.vector.ArrayColumnVector;
import org.apache.flink.table.data.columnar.vector.BooleanColumnVector;
import org.apache.flink.table.data.columnar.vector.ByteColumnVector;
import org.apache.flink.table.data.columnar.vector.BytesColumnVector;
import org.apache.flink.table.data.columnar.vector.DecimalColumnVector;
import org.apache.flink.table.data.columnar.vector.DoubleColumnVector;
import org.apache.flink.table.data.columnar.vector.FloatColumnVector;
import org.apache.flink.table.data.columnar.vector.IntColumnVector;
import org.apache.flink.table.data.columnar.vector.LongColumnVector;
import org.apache.flink.table.data.columnar.vector.ShortColumnVector;
import org.apache.flink.table.data.columnar.vector.TimestampColumnVector;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.util.Collector;

/** Shows an Arrow IPC stream as rows, and copies no value. Its columns have the {@link Types} that were asked for. */
final class ArrowReader {
    /** A marker and a length come before each message. */
    private static final int PREFIX = 8;

    private final ByteBuffer stream;
    private final RecordBatch batch;
    private final int body;
    private int nodes;
    private int buffers;

    private ArrowReader(ByteBuffer stream, RecordBatch batch, int body) {
        this.stream = stream;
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
        Column[] columns = type.getFields().stream().map(it -> new Column(it.getName(), it.getType())).toArray(Column[]::new);
        for (int row = 0, rows = (int) batch.length(); row < rows; row++) {
            out.collect(new ArrowRow(columns, row));
        }
    }

    private int nextBuffer() {
        return body + (int) batch.buffers(buffers++).offset();
    }

    /** One class for all types, so that the JIT can inline Flink's calls. */
    final class Column
            implements BooleanColumnVector, ByteColumnVector, ShortColumnVector, IntColumnVector, LongColumnVector,
                    FloatColumnVector, DoubleColumnVector, DecimalColumnVector, BytesColumnVector, TimestampColumnVector,
                    ArrayColumnVector {
        final ByteBuffer bytes = stream;
        final boolean hasNulls = batch.nodes(nodes++).nullCount() > 0;
        private final int validity = nextBuffer();
        /** Values of a fixed width, or the offsets of the others. */
        final int values = nextBuffer();

        final int data;
        /** See {@link Types#name}. */
        final String typeName;

        private final Column items;
        private final int ticksPerMillisecond;

        Column(String name, LogicalType type) {
            if (hasNulls && !type.isNullable()) {
                // Flink would take it for zero.
                String message = "`" + name + "` is NOT NULL or in the primary key, but the source has a null there";
                throw new SuppressRestartsException(new IllegalArgumentException(message));
            }
            typeName = Types.name(type);
            data = Types.hasBytes(type) ? nextBuffer() : 0;
            items = type.is(LogicalTypeRoot.ARRAY) ? new Column(name, Types.item(type)) : null;
            ticksPerMillisecond = type.is(LogicalTypeFamily.TIMESTAMP) ? Types.ticksPerMillisecond(type) : 0;
        }

        private boolean bit(int at, int row) {
            return (bytes.get(at + row / 8) >> row % 8 & 1) == 1;
        }

        @Override
        public boolean isNullAt(int row) {
            return hasNulls && !bit(validity, row);
        }

        @Override
        public boolean getBoolean(int row) {
            return bit(values, row);
        }

        @Override
        public byte getByte(int row) {
            return bytes.get(values + row);
        }

        @Override
        public short getShort(int row) {
            return bytes.getShort(values + 2 * row);
        }

        @Override
        public int getInt(int row) {
            return bytes.getInt(values + 4 * row);
        }

        @Override
        public long getLong(int row) {
            return bytes.getLong(values + 8 * row);
        }

        @Override
        public float getFloat(int row) {
            return bytes.getFloat(values + 4 * row);
        }

        @Override
        public double getDouble(int row) {
            return bytes.getDouble(values + 8 * row);
        }

        @Override
        public DecimalData getDecimal(int row, int precision, int scale) {
            byte[] bigEndian = ByteBuffer.allocate(16).putLong(getLong(2 * row + 1)).putLong(getLong(2 * row)).array();
            return DecimalData.fromUnscaledBytes(bigEndian, precision, scale);
        }

        @Override
        public Bytes getBytes(int row) {
            int start = getInt(row);
            return new Bytes(bytes.array(), data + start, getInt(row + 1) - start);
        }

        @Override
        public TimestampData getTimestamp(int row, int precision) {
            long time = getLong(row);
            long millis = Math.floorDiv(time, ticksPerMillisecond);
            int ticks = (int) (time - millis * ticksPerMillisecond);
            return TimestampData.fromEpochMillis(millis, ticks * (1_000_000 / ticksPerMillisecond));
        }

        @Override
        public ArrayData getArray(int row) {
            return new ColumnarArrayData(items, getInt(row), getInt(row + 1) - getInt(row));
        }
    }
}
