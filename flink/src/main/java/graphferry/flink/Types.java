package graphferry.flink;

import com.google.flatbuffers.FlatBufferBuilder;
import org.apache.arrow.flatbuf.Date;
import org.apache.arrow.flatbuf.DateUnit;
import org.apache.arrow.flatbuf.Decimal;
import org.apache.arrow.flatbuf.Field;
import org.apache.arrow.flatbuf.FloatingPoint;
import org.apache.arrow.flatbuf.Int;
import org.apache.arrow.flatbuf.Precision;
import org.apache.arrow.flatbuf.Time;
import org.apache.arrow.flatbuf.TimeUnit;
import org.apache.arrow.flatbuf.Timestamp;
import org.apache.arrow.flatbuf.Type;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** What each of Flink's types is on the pipe. The worker does every conversion to and from these. */
final class Types {
    private Types() {}

    /** Its name in docs/types.md. */
    static String name(LogicalType type) {
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> "boolean";
            case TINYINT -> "byte";
            case SMALLINT -> "short";
            case INTEGER -> "int";
            case BIGINT -> "long";
            case FLOAT -> "float";
            case DOUBLE -> "double";
            case DECIMAL -> "decimal(" + ((DecimalType) type).getPrecision() + "," + ((DecimalType) type).getScale() + ")";
            case CHAR, VARCHAR -> "string";
            case BINARY, VARBINARY -> "binary";
            case DATE -> "date";
            case TIME_WITHOUT_TIME_ZONE -> "arrow:Time32(ms)";
            case TIMESTAMP_WITHOUT_TIME_ZONE -> switch (unit(type)) {
                case TimeUnit.MILLISECOND -> "arrow:Timestamp(ms)";
                case TimeUnit.MICROSECOND -> "datetime";
                default -> "arrow:Timestamp(ns)";
            };
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> switch (unit(type)) {
                case TimeUnit.MILLISECOND -> "arrow:Timestamp(ms, \"UTC\")";
                case TimeUnit.MICROSECOND -> "timestamp";
                default -> "arrow:Timestamp(ns, \"UTC\")";
            };
            case ARRAY -> "list<" + name(item(type)) + ">";
            default -> throw unsupported(type);
        };
    }

    /** Adds an Arrow field, and gives its offset. */
    static int field(FlatBufferBuilder out, String name, LogicalType type) {
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> field(out, name, Type.Bool, noDetails(out));
            case TINYINT -> field(out, name, Type.Int, Int.createInt(out, 8, true));
            case SMALLINT -> field(out, name, Type.Int, Int.createInt(out, 16, true));
            case INTEGER -> field(out, name, Type.Int, Int.createInt(out, 32, true));
            case BIGINT -> field(out, name, Type.Int, Int.createInt(out, 64, true));
            case FLOAT -> field(out, name, Type.FloatingPoint, FloatingPoint.createFloatingPoint(out, Precision.SINGLE));
            case DOUBLE -> field(out, name, Type.FloatingPoint, FloatingPoint.createFloatingPoint(out, Precision.DOUBLE));
            case DECIMAL -> {
                DecimalType decimal = (DecimalType) type;
                yield field(out, name, Type.Decimal, Decimal.createDecimal(out, decimal.getPrecision(), decimal.getScale(), 128));
            }
            case CHAR, VARCHAR -> field(out, name, Type.Utf8, noDetails(out));
            case BINARY, VARBINARY -> field(out, name, Type.Binary, noDetails(out));
            case DATE -> field(out, name, Type.Date, Date.createDate(out, DateUnit.DAY));
            case TIME_WITHOUT_TIME_ZONE -> field(out, name, Type.Time, Time.createTime(out, TimeUnit.MILLISECOND, 32));
            case TIMESTAMP_WITHOUT_TIME_ZONE -> field(out, name, Type.Timestamp, Timestamp.createTimestamp(out, unit(type), 0));
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                field(out, name, Type.Timestamp, Timestamp.createTimestamp(out, unit(type), out.createString("UTC")));
            case ARRAY -> field(out, name, Type.List, noDetails(out), field(out, "item", item(type)));
            default -> throw unsupported(type);
        };
    }

    private static int field(FlatBufferBuilder out, String name, byte kind, int details, int... children) {
        int list = Field.createChildrenVector(out, children);
        return Field.createField(out, out.createString(name), true, kind, details, 0, list, 0);
    }

    private static int noDetails(FlatBufferBuilder out) {
        out.startTable(0);
        return out.endTable();
    }

    /** Whether its values are bytes of any number. */
    static boolean hasBytes(LogicalType type) {
        return type.isAnyOf(LogicalTypeFamily.CHARACTER_STRING, LogicalTypeFamily.BINARY_STRING);
    }

    /** The bytes of each value, or 0 unless all have the same whole number. */
    static int width(LogicalType type) {
        return switch (type.getTypeRoot()) {
            case TINYINT -> 1;
            case SMALLINT -> 2;
            case INTEGER, FLOAT, DATE, TIME_WITHOUT_TIME_ZONE -> 4;
            case BIGINT, DOUBLE, TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> 8;
            case DECIMAL -> 16;
            default -> 0;
        };
    }

    static LogicalType item(LogicalType array) {
        return array.getChildren().get(0);
    }

    /** The unit that Flink keeps such a timestamp in, so that the worker rejects what Flink would cut. */
    private static short unit(LogicalType timestamp) {
        int digits = LogicalTypeChecks.getPrecision(timestamp);
        return digits <= 3 ? TimeUnit.MILLISECOND : digits <= 6 ? TimeUnit.MICROSECOND : TimeUnit.NANOSECOND;
    }

    static int ticksPerMillisecond(LogicalType timestamp) {
        return (int) Math.pow(1000, unit(timestamp) - TimeUnit.MILLISECOND);
    }

    static IllegalArgumentException unsupported(LogicalType type) {
        return new IllegalArgumentException("graphferry cannot carry " + type + ": declare it as STRING, for its text");
    }
}
