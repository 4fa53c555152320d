package graphferry.flink;

import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.Either;

/** Gives rejects as JSON, and rows as whole Arrow streams. So a checkpoint always falls on one of the worker's cursors. */
final class FrameSource implements Source<Either<String, byte[]>, Split, ObjectNode> {
    private static final long serialVersionUID = 1;

    /** A request to read, but for its split. */
    private final ObjectNode read = Json.frame("read");

    FrameSource(Options options, RowType type) {
        read.putObject("of")
                .put("table", options.get("label"))
                .put("query", options.get("query"))
                .set("source", options.endpoint());
        read.set("columns", Json.of(type.getFieldNames()));
        ObjectNode types = read.putObject("types");
        type.getFields().forEach(field -> types.put(field.getName(), Types.name(field.getType())));
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.BOUNDED;
    }

    @Override
    public SourceReader<Either<String, byte[]>, Split> createReader(SourceReaderContext context) {
        return new FrameReader(context, read);
    }

    @Override
    public SplitEnumerator<Split, ObjectNode> createEnumerator(SplitEnumeratorContext<Split> context) {
        return restoreEnumerator(context, Json.object());
    }

    @Override
    public SplitEnumerator<Split, ObjectNode> restoreEnumerator(SplitEnumeratorContext<Split> context, ObjectNode state) {
        return new Enumerator(context, (ObjectNode) read.get("of"), state);
    }

    @Override
    public SimpleVersionedSerializer<Split> getSplitSerializer() {
        return new Json.Serializer<>(Split::json, Split::new);
    }

    @Override
    public SimpleVersionedSerializer<ObjectNode> getEnumeratorCheckpointSerializer() {
        return new Json.Serializer<>(state -> state, state -> state);
    }
}
