package graphferry.flink;

import java.util.List;
import java.util.stream.Stream;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DataStreamSinkProvider;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.abilities.SupportsTargetColumnWriting;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** Writes the columns that an {@code INSERT} names, so that the other properties keep their values. */
final class TableSink implements DynamicTableSink, SupportsTargetColumnWriting {
    private final Options options;
    private final RowType type;
    private final List<String> primaryKey;
    private RowType written;

    TableSink(Options options, RowType type, List<String> primaryKey) {
        this.options = options;
        this.type = type;
        this.primaryKey = primaryKey;
        written = type;
    }

    @Override
    public ChangelogMode getChangelogMode(ChangelogMode requested) {
        if (requested.containsOnly(RowKind.INSERT)) {
            return requested;
        }
        new Mapping(options, written, primaryKey, true).checkKeyedByIdentity();
        return ChangelogMode.upsert(false);
    }

    @Override
    public boolean applyTargetColumns(int[][] columns) {
        written = new RowType(Stream.of(columns).map(path -> type.getFields().get(path[0])).toList());
        return true;
    }

    @Override
    public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
        Mapping mapping = new Mapping(options, written, primaryKey, !primaryKey.isEmpty() && !context.isBounded());
        return (DataStreamSinkProvider) (uids, rows) -> Graphferry.write(rows, type, options, mapping, uids);
    }

    @Override
    public DynamicTableSink copy() {
        TableSink copy = new TableSink(options, type, primaryKey);
        copy.written = written;
        return copy;
    }

    @Override
    public String asSummaryString() {
        return TableFactory.NAME;
    }
}
