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
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinarySegmentUtils;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** Gathers rows in columns, for one Arrow IPC stream after another. */
final class ArrowWriter {
    /** The widest value, a decimal. Buffers start at multiples of it. */
    private static final int ALIGNMENT = 16;

    private final RowType type;
    private final Column[] columns;
    /** All columns, each before its items. */
    private final List<Column> nodes = new ArrayList<>();

    private final int[] fields;
    private long bytes;
    /** The first of some neighbours in a source's batch, which are yet to be copied, and how many they are. */
    private ArrowRow run;

    private int runLength;

    /** {@code fields} has the place in a row of each of the first columns. */
    ArrowWriter(RowType type, int... fields) {
        this.type = type;
        this.fields = fields;
        columns = type.getChildren().stream().map(Column::new).toArray(Column[]::new);
    }

    /** Adds a row's {@code fields}. */
    void add(RowData row) {
        if (run != null && row instanceof ArrowRow next && next.columns == run.columns && next.row == run.row + runLength) {
            runLength++;
            return;
        }
        copyRun();
        if (row instanceof ArrowRow first) {
            run = first;
            runLength = 1;
            return;
        }
        for (int column = 0; column < fields.length; column++) {
            columns[column].add(row, fields[column]);
        }
    }

    /** Adds the only field of {@code value} to the column after those, which must get one for each row if there is one. */
    void addLast(RowData value) {
        columns[fields.length].add(value, 0);
    }

    private void copyRun() {
        for (int column = 0; run != null && column < fields.length; column++) {
            columns[column].add(run, fields[column], runLength);
        }
        run = null;
        runLength = 0;
    }

    /** About the size of the rows so far. */
    long bytes() {
        return bytes + (long) Long.BYTES * fields.length * runLength;
    }

    /** Takes the rows out. */
    byte[] finish() {
        copyRun();
        List<ByteBuffer> buffers = nodes.stream().flatMap(node -> node.buffers().stream()).toList();
        int body = buffers.stream().mapToInt(buffer -> aligned(buffer.remaining())).sum();
        byte[] schema = schema();
        byte[] batch = batch(buffers, body);
        ByteBuffer out = allocate(aligned(8 + schema.length) + aligned(8 + batch.length) + body + 8);
        for (byte[] message : List.of(schema, batch)) {
            out.putInt(-1).putInt(aligned(8 + message.length) - 8).put(message).position(aligned(out.position()));
        }
        buffers.forEach(buffer -> out.put(buffer).position(aligned(out.position())));
        nodes.forEach(Column::clear);
        bytes = 0;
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
            FieldNode.createFieldNode(out, node.count, node.nulls.cardinality());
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

    private static ByteBuffer grown(ByteBuffer buffer, int room) {
        return allocate(2 * buffer.position() + room).put(buffer.flip());
    }

    private static BigInteger digits(RowData row, int at, DecimalType type) {
        return row.getDecimal(at, type.getPrecision(), type.getScale()).toBigDecimal().unscaledValue();
    }

    private final class Column {
        private final LogicalType type;
        private final LogicalTypeRoot root;
        private final String typeName;
        private final int width;
        private final BitSet nulls = new BitSet();
        private final BitSet booleans = new BitSet();
        /** Values of a fixed width, or the offsets of the others. */
        private ByteBuffer values = allocate(256);
        /** The bytes of text and binary values. */
        private ByteBuffer data;

        private Column items;
        private ArrayData.ElementGetter item;
        private int precision;
        private int ticksPerMillisecond;
        private int count;

        Column(LogicalType type) {
            this.type = type;
            root = type.getTypeRoot();
            typeName = Types.name(type);
            width = Types.width(type);
            nodes.add(this);
            if (root == LogicalTypeRoot.ARRAY) {
                items = new Column(Types.item(type));
                item = ArrayData.createElementGetter(Types.item(type).copy(true));
            } else if (Types.hasBytes(type)) {
                data = allocate(256);
            } else if (type.is(LogicalTypeFamily.TIMESTAMP)) {
                precision = LogicalTypeChecks.getPrecision(type);
                ticksPerMillisecond = Types.ticksPerMillisecond(type);
            }
            clear();
        }

        void clear() {
            count = 0;
            nulls.clear();
            booleans.clear();
            values.clear();
            if (data != null) {
                data.clear();
            }
            if (data != null || items != null) {
                values.putInt(0);
            }
        }

        void add(RowData row, int at) {
            boolean isNull = row.isNullAt(at);
            if (isNull) {
                nulls.set(count);
            }
            if (values.remaining() < ALIGNMENT) {
                values = grown(values, ALIGNMENT);
            }
            switch (root) {
                case BOOLEAN -> booleans.set(count, !isNull && row.getBoolean(at));
                case TINYINT -> values.put(isNull ? 0 : row.getByte(at));
                case SMALLINT -> values.putShort(isNull ? 0 : row.getShort(at));
                case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> values.putInt(isNull ? 0 : row.getInt(at));
                case BIGINT -> values.putLong(isNull ? 0 : row.getLong(at));
                case FLOAT -> values.putFloat(isNull ? 0 : row.getFloat(at));
                case DOUBLE -> values.putDouble(isNull ? 0 : row.getDouble(at));
                case DECIMAL -> {
                    BigInteger digits = isNull ? BigInteger.ZERO : digits(row, at, (DecimalType) type);
                    values.putLong(digits.longValue()).putLong(digits.shiftRight(64).longValue());
                }
                case CHAR, VARCHAR -> values.putInt(isNull ? data.position() : append((BinaryStringData) row.getString(at)));
                case BINARY, VARBINARY -> values.putInt(isNull ? data.position() : append(row.getBinary(at)));
                case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    values.putLong(isNull ? 0 : ticks(row.getTimestamp(at, precision)));
                case ARRAY -> values.putInt(isNull ? items.count : append(row.getArray(at)));
                default -> throw Types.unsupported(type);
            }
            count++;
            bytes += Long.BYTES;
        }

        /** Adds a field of so many rows, from {@code first} on. */
        void add(ArrowRow first, int at, int rows) {
            ArrowReader.Column from = first.columns[at];
            int start = first.row;
            int end = start + rows;
            if (width == 0 && data == null || !typeName.equals(from.typeName)) {
                for (int row = start; row < end; row++) {
                    add(new ArrowRow(first.columns, row), at);
                }
                return;
            }
            for (int row = start; from.hasNulls && row < end; row++) {
                nulls.set(count + row - start, from.isNullAt(row));
            }
            if (values.remaining() < rows * ALIGNMENT) {
                values = grown(values, rows * ALIGNMENT);
            }
            if (data == null) {
                values.put(from.bytes.array(), from.values + start * width, rows * width);
            } else {
                int offset = from.getInt(start);
                int size = from.getInt(end) - offset;
                int place = reserve(size);
                data.put(place, from.bytes.array(), from.data + offset, size);
                for (int row = start + 1; row <= end; row++) {
                    values.putInt(from.getInt(row) - offset + place);
                }
            }
            count += rows;
            bytes += (long) Long.BYTES * rows;
        }

        /** Gives the offset of its end. */
        private int append(byte[] value) {
            int start = reserve(value.length);
            return data.put(start, value).position();
        }

        private int append(BinaryStringData text) {
            int size = text.getSizeInBytes();
            int start = reserve(size);
            BinarySegmentUtils.copyToBytes(text.getSegments(), text.getOffset(), data.array(), start, size);
            return start + size;
        }

        private int reserve(int size) {
            if (data.remaining() < size) {
                data = grown(data, size);
            }
            bytes += size;
            return data.position(data.position() + size).position() - size;
        }

        private int append(ArrayData array) {
            GenericRowData one = new GenericRowData(1);
            for (int index = 0; index < array.size(); index++) {
                one.setField(0, item.getElementOrNull(array, index));
                items.add(one, 0);
            }
            return items.count;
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
            BitSet validity = (BitSet) nulls.clone();
            validity.flip(0, count);
            ByteBuffer second = root == LogicalTypeRoot.BOOLEAN ? bits(booleans) : values.flip();
            return data == null ? List.of(bits(validity), second) : List.of(bits(validity), second, data.flip());
        }

        private ByteBuffer bits(BitSet bits) {
            return ByteBuffer.wrap(Arrays.copyOf(bits.toByteArray(), (count + 7) / 8));
        }
    }
}
