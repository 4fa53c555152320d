package graphferry.flink;

import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/** The options of a source or sink. They can hold secrets, so this is no record, which would print them. */
final class Options implements Serializable {
    /** Settings of the sink's job, which the worker checks. */
    static final List<String> SETTINGS = List.of("mode", "dangling", "wait_for_ends", "retry_for", "memory", "rate");

    private static final long serialVersionUID = 1;
    private static final Set<String> OWN = Set.of(
            "connector", "uid", "label", "query", "id", "from", "to", "from_label", "to_label", "key", "max_rejects",
            "scan.parallelism", "sink.parallelism");

    private final HashMap<String, String> values;

    Options(Map<String, String> values) {
        this.values = new HashMap<>(values);
    }

    /** Null if it is not given. */
    String get(String name) {
        return values.get(name);
    }

    List<String> list(String name) {
        return Stream.of(values.getOrDefault(name, "").split(",")).map(String::trim).filter(it -> !it.isEmpty()).toList();
    }

    int number(String name, int least, int otherwise) {
        String text = get(name);
        if (text != null && (!text.matches("\\d{1,9}") || Integer.parseInt(text) < least)) {
            String message = "the option `%s` must be a whole number from %d to 999999999, not `%s`";
            throw new IllegalArgumentException(message.formatted(name, least, text));
        }
        return text == null ? otherwise : Integer.parseInt(text);
    }

    int budget() {
        return number("max_rejects", 0, 0);
    }

    /** {@code url}, and every option that is not ours. */
    ObjectNode endpoint() {
        if (get("url") == null) {
            throw new IllegalArgumentException("graphferry needs the option `url`");
        }
        ObjectNode endpoint = Json.object();
        values.forEach(endpoint::put);
        return endpoint.remove(OWN).remove(SETTINGS);
    }

    /** The name of an operator in Flink's UI. */
    String title(String action) {
        return "graphferry " + action + (get("label") == null ? "" : " " + get("label"));
    }
}
