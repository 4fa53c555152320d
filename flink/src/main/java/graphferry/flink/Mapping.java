package graphferry.flink;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.VarCharType;

/** Turns a sink's options and primary key into the worker's job. */
final class Mapping implements Serializable {
    static final String OP = "~op";
    static final List<String> LABELS = List.of("~label", "~from_label", "~to_label");

    private static final long serialVersionUID = 1;

    private final Options options;
    private final RowType type;
    private final ArrayList<String> primaryKey;
    private final boolean hasDeletes;

    /** {@code type} has the columns to write. */
    Mapping(Options options, RowType type, List<String> primaryKey, boolean hasDeletes) {
        this.options = options;
        this.type = type;
        this.primaryKey = new ArrayList<>(primaryKey);
        this.primaryKey.removeAll(LABELS);
        this.hasDeletes = hasDeletes;
        type.getChildren().forEach(Types::name);
        if (options.get("label") == null && !has("~label")) {
            throw new IllegalArgumentException("to write, graphferry needs the option `label` or a column `~label`");
        }
        for (String column : identity()) {
            if (!has(column)) {
                throw new IllegalArgumentException("there is no column `" + column + "` in " + type.getFieldNames());
            }
        }
    }

    private boolean has(String column) {
        return type.getFieldNames().contains(column);
    }

    /** Those that an option names, or else the reserved column of that name. */
    private List<String> columns(String option) {
        return options.get(option) == null && has("~" + option) ? List.of("~" + option) : options.list(option);
    }

    private List<String> ends() {
        return Stream.concat(columns("from").stream(), columns("to").stream()).toList();
    }

    private List<String> key() {
        boolean isGiven = options.get("key") != null || has("~key") || !columns("id").isEmpty();
        return isGiven ? columns("key") : primaryKey.stream().filter(it -> !ends().contains(it)).toList();
    }

    /** The columns that identify an element or row; none if nothing says. */
    List<String> identity() {
        return Stream.of(columns("id"), ends(), key()).flatMap(List::stream).distinct().toList();
    }

    /** Flink turns an update of the primary key into a delete, but an update of any other column would leave the old element. */
    void checkKeyedByIdentity() {
        if (primaryKey.isEmpty() || !Set.copyOf(primaryKey).equals(Set.copyOf(identity()))) {
            String columns = identity().isEmpty() ? "" : " (`" + String.join("`, `", identity()) + "`)";
            throw new IllegalArgumentException("this query updates rows, so the table needs a PRIMARY KEY" + columns);
        }
    }

    /** Whether a last column says which rows are deletes. */
    boolean addsOp() {
        return hasDeletes && !has(OP) && !identity().isEmpty();
    }

    /** The columns that the worker gets. */
    RowType sent() {
        List<RowType.RowField> fields = new ArrayList<>(type.getFields());
        if (addsOp()) {
            fields.add(new RowType.RowField(OP, VarCharType.STRING_TYPE));
        }
        return new RowType(fields);
    }

    String table() {
        return options.get("label") == null ? "rows" : options.get("label");
    }

    ObjectNode job() {
        // The budget is for all workers together, so none has one of its own.
        ObjectNode job = Json.object().put("source", "pipe:").put("max_rejects", "100%").set("target", options.endpoint());
        Options.SETTINGS.stream().filter(it -> options.get(it) != null).forEach(it -> job.put(it, options.get(it)));
        String role = !ends().isEmpty() ? "edges" : !columns("id").isEmpty() ? "vertices" : "tables";
        ObjectNode mapping = job.putArray(role).addObject();
        if (options.get("label") != null) {
            mapping.put("label", literal(options.get("label")));
        }
        for (String end : role.equals("edges") ? List.of("from", "to") : List.<String>of()) {
            ObjectNode side = mapping.putObject(end).set("id", literals(columns(end)));
            if (options.get(end + "_label") != null) {
                side.put("label", literal(options.get(end + "_label")));
            }
        }
        if (options.get("id") != null) {
            mapping.set("id", literals(columns("id")));
        }
        if (!key().isEmpty() && !key().equals(List.of("~key"))) {
            mapping.set("key", literals(key()));
        }
        if (has(OP) || addsOp()) {
            mapping.put("op", OP);
        }
        return job;
    }

    /** A job would take this for the start of a variable. */
    private static String literal(String name) {
        return name.replace("${", "$${");
    }

    private static JsonNode literals(List<String> names) {
        return Json.of(names.stream().map(Mapping::literal).toList());
    }
}
