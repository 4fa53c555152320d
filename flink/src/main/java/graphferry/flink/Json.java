package graphferry.flink;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.function.Function;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** The JSON of frames and checkpoints. */
final class Json {
    private static final ObjectMapper MAPPER = new ObjectMapper();

    private Json() {}

    static ObjectNode object() {
        return MAPPER.createObjectNode();
    }

    static ObjectNode frame(String type) {
        return object().put("type", type);
    }

    static JsonNode of(Object value) {
        return MAPPER.valueToTree(value);
    }

    static ObjectNode parse(String text) throws IOException {
        return (ObjectNode) MAPPER.readTree(text);
    }

    /** Keeps a value in checkpoints as its JSON. */
    record Serializer<T>(Function<T, ObjectNode> write, Function<ObjectNode, T> read)
            implements SimpleVersionedSerializer<T> {
        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(T value) {
            return write.apply(value).toString().getBytes(StandardCharsets.UTF_8);
        }

        @Override
        public T deserialize(int version, byte[] bytes) throws IOException {
            if (version != getVersion()) {
                throw new IOException("this checkpoint is from a newer graphferry connector, with format " + version);
            }
            return read.apply(parse(new String(bytes, StandardCharsets.UTF_8)));
        }
    }
}
