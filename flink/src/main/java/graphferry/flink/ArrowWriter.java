package graphferry.flink;

import com.google.flatbuffers.FlatBufferBuilder;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import org.apache.arrow.flatbuf.Buffer;
import org.apache.arrow.flatbuf.Endianness;
import org.apache.arrow.flatbuf.FieldNode;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flatbuf.MetadataVersion;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.arrow.flatbuf.Schema;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;

/** Gathers rows in columns, for one Arrow IPC stream. */
final class ArrowWriter {
    /** The widest value, a decimal. Buffers start at multiples of it. */
    private static final int ALIGNMENT = 16;

    private final RowType type;
    private final Column[] columns;
    /** All columns, each before its items. */
    private final List<Column> nodes = new ArrayList<>();

    private long bytes;

    ArrowWriter(RowType type) {
        this.type = type;
        columns = type.getChildren().stream().map(Column::new).toArray(Column[]::new);
    }

    /** Copies a row of values in Flink's internal forms. */
    void add(Object[] row) {
        for (int index = 0; index < columns.length; index++) {
            columns[index].add(row[index]);
        }
    }

    /** About the size of the rows so far. */
    long bytes() {
        return bytes;
    }

    byte[] finish() {
        List<ByteBuffer> buffers = nodes.stream().flatMap(node -> node.buffers().stream()).toList();
        int body = buffers.stream().mapToInt(buffer -> aligned(buffer.remaining())).sum();
        byte[] schema = schema();
        byte[] batch = batch(buffers, body);
        ByteBuffer out = allocate(aligned(8 + schema.length) + aligned(8 + batch.length) + body + 8);
        for (byte[] message : List.of(schema, batch)) {
            out.putInt(-1).putInt(aligned(8 + message.length) - 8).put(message).position(aligned(out.position()));
        }
        buffers.forEach(buffer -> out.put(buffer).position(aligned(out.position())));
        return out.putInt(-1).array();
    }

    private byte[] schema() {
        FlatBufferBuilder out = new FlatBufferBuilder();
        int[] fields = type.getFields().stream().mapToInt(it -> Types.field(out, it.getName(), it.getType())).toArray();
        int schema = Schema.createSchema(out, Endianness.Little, Schema.createFieldsVector(out, fields), 0, 0);
        return message(out, MessageHeader.Schema, schema, 0);
    }

    /** A flat buffer is built from its end. */
    private byte[] batch(List<ByteBuffer> buffers, int body) {
        FlatBufferBuilder out = new FlatBufferBuilder();
        RecordBatch.startNodesVector(out, nodes.size());
        for (int index = nodes.size() - 1; index >= 0; index--) {
            Column node = nodes.get(index);
            FieldNode.createFieldNode(out, node.count, node.count - node.validity.cardinality());
        }
        int nodeList = out.endVector();
        RecordBatch.startBuffersVector(out, buffers.size());
        for (int index = buffers.size() - 1, at = body; index >= 0; index--) {
            at -= aligned(buffers.get(index).remaining());
            Buffer.createBuffer(out, at, buffers.get(index).remaining());
        }
        int batch = RecordBatch.createRecordBatch(out, columns[0].count, nodeList, out.endVector(), 0, 0);
        return message(out, MessageHeader.RecordBatch, batch, body);
    }

    private static byte[] message(FlatBufferBuilder out, byte kind, int header, int body) {
        out.finish(Message.createMessage(out, MetadataVersion.V5, kind, header, body, 0));
        return out.sizedByteArray();
    }

    private static int aligned(int size) {
        return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }

    private static ByteBuffer allocate(int size) {
        return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
    }

    private static ByteBuffer withRoom(ByteBuffer buffer, int size) {
        return buffer.remaining() >= size ? buffer : allocate(2 * buffer.position() + size).put(buffer.flip());
    }

    private final class Column {
        private final LogicalType type;
        private final LogicalTypeRoot root;
        private final BitSet validity = new BitSet();
        private final BitSet booleans = new BitSet();
        /** Values of a fixed width, or the offsets of the others. */
        private ByteBuffer values = allocate(256);
        /** The bytes of text and binary values. */
        private ByteBuffer data;

        private Column items;
        private ArrayData.ElementGetter item;
        private int ticksPerMillisecond;
        private int count;

        Column(LogicalType type) {
            this.type = type;
            root = type.getTypeRoot();
            nodes.add(this);
            if (root == LogicalTypeRoot.ARRAY) {
                items = new Column(Types.item(type));
                item = ArrayData.createElementGetter(Types.item(type).copy(true));
                values.putInt(0);
            } else if (type.isAnyOf(LogicalTypeFamily.CHARACTER_STRING, LogicalTypeFamily.BINARY_STRING)) {
                data = allocate(256);
                values.putInt(0);
            } else if (type.is(LogicalTypeFamily.TIMESTAMP)) {
                ticksPerMillisecond = Types.ticksPerMillisecond(type);
            }
        }

        void add(Object value) {
            boolean isNull = value == null;
            values = withRoom(values, ALIGNMENT);
            switch (root) {
                case BOOLEAN -> booleans.set(count, !isNull && (Boolean) value);
                case TINYINT -> values.put(isNull ? 0 : (Byte) value);
                case SMALLINT -> values.putShort(isNull ? 0 : (Short) value);
                case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> values.putInt(isNull ? 0 : (Integer) value);
                case BIGINT -> values.putLong(isNull ? 0 : (Long) value);
                case FLOAT -> values.putFloat(isNull ? 0 : (Float) value);
                case DOUBLE -> values.putDouble(isNull ? 0 : (Double) value);
                case DECIMAL -> {
                    BigInteger digits = isNull ? BigInteger.ZERO : ((DecimalData) value).toBigDecimal().unscaledValue();
                    values.putLong(digits.longValue()).putLong(digits.shiftRight(64).longValue());
                }
                case CHAR, VARCHAR -> addBytes(isNull ? new byte[0] : ((StringData) value).toBytes());
                case BINARY, VARBINARY -> addBytes(isNull ? new byte[0] : (byte[]) value);
                case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    values.putLong(isNull ? 0 : ticks((TimestampData) value));
                case ARRAY -> {
                    for (int index = 0; !isNull && index < ((ArrayData) value).size(); index++) {
                        items.add(item.getElementOrNull((ArrayData) value, index));
                    }
                    values.putInt(items.count);
                }
                default -> throw Types.unsupported(type);
            }
            validity.set(count++, !isNull);
            bytes += Long.BYTES;
        }

        private void addBytes(byte[] value) {
            data = withRoom(data, value.length).put(value);
            values.putInt(data.position());
            bytes += value.length;
        }

        private long ticks(TimestampData time) {
            try {
                long whole = Math.multiplyExact(time.getMillisecond(), ticksPerMillisecond);
                return Math.addExact(whole, time.getNanoOfMillisecond() / (1_000_000 / ticksPerMillisecond));
            } catch (ArithmeticException overflow) {
                String message = "graphferry cannot carry " + time + " as " + type + ": declare fewer digits";
                throw new SuppressRestartsException(new IllegalArgumentException(message));
            }
        }

        List<ByteBuffer> buffers() {
            ByteBuffer second = root == LogicalTypeRoot.BOOLEAN ? bits(booleans) : values.flip();
            return data == null ? List.of(bits(validity), second) : List.of(bits(validity), second, data.flip());
        }

        private ByteBuffer bits(BitSet bits) {
            return ByteBuffer.wrap(Arrays.copyOf(bits.toByteArray(), (count + 7) / 8));
        }
    }
}
