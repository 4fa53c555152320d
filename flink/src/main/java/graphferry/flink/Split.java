package graphferry.flink;

import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** An {@code id}, and the fields of a request to read that differ by split. Never changed. */
record Split(ObjectNode json) implements SourceSplit {
    @Override
    public String splitId() {
        return json.get("id").asText();
    }

    Split with(String field, JsonNode value) {
        return new Split(Json.object().<ObjectNode>setAll(json).set(field, value));
    }

    Split without(String field) {
        return new Split(Json.object().<ObjectNode>setAll(json).without(field));
    }

    @Override
    public String toString() {
        return splitId();
    }
}
