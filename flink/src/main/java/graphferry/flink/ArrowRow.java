package graphferry.flink;

import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RawValueData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.columnar.vector.BytesColumnVector.Bytes;
import org.apache.flink.types.RowKind;
import org.apache.flink.types.variant.Variant;

/** A view of one row of a batch. Unlike Flink's own, it tells which, so that a sink can copy many rows at once. */
final class ArrowRow implements RowData {
    final ArrowReader.Column[] columns;
    final int row;
    private RowKind kind = RowKind.INSERT;

    ArrowRow(ArrowReader.Column[] columns, int row) {
        this.columns = columns;
        this.row = row;
    }

    @Override
    public int getArity() {
        return columns.length;
    }

    @Override
    public RowKind getRowKind() {
        return kind;
    }

    @Override
    public void setRowKind(RowKind kind) {
        this.kind = kind;
    }

    @Override
    public boolean isNullAt(int at) {
        return columns[at].isNullAt(row);
    }

    @Override
    public boolean getBoolean(int at) {
        return columns[at].getBoolean(row);
    }

    @Override
    public byte getByte(int at) {
        return columns[at].getByte(row);
    }

    @Override
    public short getShort(int at) {
        return columns[at].getShort(row);
    }

    @Override
    public int getInt(int at) {
        return columns[at].getInt(row);
    }

    @Override
    public long getLong(int at) {
        return columns[at].getLong(row);
    }

    @Override
    public float getFloat(int at) {
        return columns[at].getFloat(row);
    }

    @Override
    public double getDouble(int at) {
        return columns[at].getDouble(row);
    }

    @Override
    public StringData getString(int at) {
        Bytes bytes = columns[at].getBytes(row);
        return StringData.fromBytes(bytes.data, bytes.offset, bytes.len);
    }

    @Override
    public byte[] getBinary(int at) {
        return columns[at].getBytes(row).getBytes();
    }

    @Override
    public DecimalData getDecimal(int at, int precision, int scale) {
        return columns[at].getDecimal(row, precision, scale);
    }

    @Override
    public TimestampData getTimestamp(int at, int precision) {
        return columns[at].getTimestamp(row, precision);
    }

    @Override
    public ArrayData getArray(int at) {
        return columns[at].getArray(row);
    }

    @Override
    public MapData getMap(int at) {
        throw noSuchType();
    }

    @Override
    public RowData getRow(int at, int fields) {
        throw noSuchType();
    }

    @Override
    public <T> RawValueData<T> getRawValue(int at) {
        throw noSuchType();
    }

    @Override
    public Variant getVariant(int at) {
        throw noSuchType();
    }

    private static UnsupportedOperationException noSuchType() {
        return new UnsupportedOperationException("graphferry reads no column of this type");
    }
}
