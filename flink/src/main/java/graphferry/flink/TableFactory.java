package graphferry.flink;

import java.util.List;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.catalog.UniqueConstraint;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.types.logical.RowType;

/**
 * The SQL connector {@code graphferry}.
 *
 * <p>Options are checked later than here: Flink lists them all when a factory fails, and a URL can hold a password.
 */
public final class TableFactory implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    static final String NAME = "graphferry";

    @Override
    public String factoryIdentifier() {
        return NAME;
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    @Override
    public DynamicTableSource createDynamicTableSource(Context table) {
        return new TableSource(options(table), type(table));
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context table) {
        var key = table.getCatalogTable().getResolvedSchema().getPrimaryKey().map(UniqueConstraint::getColumns);
        return new TableSink(options(table), type(table), key.orElse(List.of()));
    }

    private static Options options(Context table) {
        return new Options(table.getCatalogTable().getOptions());
    }

    private static RowType type(Context table) {
        return (RowType) table.getPhysicalRowDataType().getLogicalType();
    }
}
