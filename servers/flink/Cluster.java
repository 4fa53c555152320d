import static java.nio.charset.StandardCharsets.UTF_8;

import graphferry.flink.Graphferry;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.type.TypeReference;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.bridge.java.StreamStatementSet;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.ExceptionUtils;

/**
 * A MiniCluster on loopback that runs a job for each line of JSON on its input, and answers with a line. The first line
 * is the cluster's settings. A job has any of these:
 *
 * <pre>
 * settings  Flink's settings
 * sql       statements; the INSERTs and a SELECT make up the job
 * numbers   gives SQL the view `numbers`, whose `f0` counts from 0 up to this, through a {@link Crash}
 * copy      {type, from, to}: a DataStream job through a {@link Crash}
 * updates   {ids, merged, to}: updates of these ids, with both halves, that queue up in an exchange
 * folder    a folder on the job's own class path
 * </pre>
 */
public final class Cluster {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final int UPDATES = 2500;
    private static final List<String> SELECTED = new CopyOnWriteArrayList<>();

    static MiniCluster cluster;
    static volatile JobID job;

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        Configuration settings = Configuration.fromMap(map(JSON.readTree(input.readLine())));
        List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
                        "taskmanager.host", "taskmanager.bind-host")
                .forEach(key -> settings.setString(key, "127.0.0.1"));
        settings.setString("rest.bind-port", "0");
        settings.setString("heartbeat.timeout", "10 min");
        settings.setString("pekko.ask.timeout", "10 min");
        cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setNumSlotsPerTaskManager(Math.max(4, Runtime.getRuntime().availableProcessors()))
                .build());
        cluster.start();
        System.out.println("{}");
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            ObjectNode answer = JSON.createObjectNode();
            try {
                run(JSON.readTree(line), answer);
            } catch (Exception failure) {
                answer.put("error", ExceptionUtils.stringifyException(failure));
            }
            System.out.println(answer);
        }
        cluster.closeAsync().get();
        System.exit(0);
    }

    private static void run(JsonNode request, ObjectNode answer) throws Exception {
        SELECTED.clear();
        Crash.reset();
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(Configuration.fromMap(map(request.get("settings"))));
        if (request.has("copy")) {
            JsonNode copy = request.get("copy");
            RowType type = (RowType) LogicalTypeParser.parse(copy.get("type").asText(), Cluster.class.getClassLoader());
            DataStream<RowData> rows = Graphferry.read(env, type, map(copy.get("from")));
            Graphferry.write(rows.filter(new Crash<>()), type, map(copy.get("to")));
        } else if (request.has("updates")) {
            update(request.get("updates"), env);
        } else {
            plan(request, env);
        }
        StreamGraph graph = env.getStreamGraph();
        answer.put("plan", graph.getStreamingPlanAsJSON());
        JobGraph jobGraph = graph.getJobGraph();
        if (request.has("folder")) {
            jobGraph.setClasspaths(List.of(Path.of(request.get("folder").asText()).toUri().toURL()));
        }
        job = jobGraph.getJobID();
        answer.set("accumulators", JSON.valueToTree(cluster.executeJobBlocking(jobGraph).getAllAccumulatorResults()));
        answer.set("rows", JSON.valueToTree(SELECTED.stream().sorted().toList()));
        answer.put("rows_in_checkpoint", Crash.IN_CHECKPOINT.get()).put("rows_after_restart", Crash.AFTER_RESTART.get());
    }

    /** If {@code merged}, the exchange is one that Flink adds by itself. */
    private static void update(JsonNode request, StreamExecutionEnvironment env) {
        RowType type = RowType.of(new LogicalType[] {new BigIntType()}, new String[] {"id"});
        long[] ids = JSON.convertValue(request.get("ids"), long[].class);
        DataStream<RowData> changes = env.fromSequence(0, UPDATES - 1).<RowData>flatMap((number, out) -> {
            for (RowKind kind : List.of(RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER)) {
                out.collect(GenericRowData.ofKind(kind, ids[(int) (number % ids.length)]));
            }
        }, InternalTypeInfo.of(type));
        DataStream<RowData> queued = request.get("merged").asBoolean() ? changes : changes.keyBy(row -> row.getLong(0));
        DataStream<RowData> slow = queued.filter(row -> {
            Thread.sleep(row.getRowKind() == RowKind.UPDATE_BEFORE ? 1 : 0);
            return true;
        }).setParallelism(1);
        Graphferry.write(slow, type, map(request.get("to")));
    }

    private static void plan(JsonNode request, StreamExecutionEnvironment env) {
        StreamTableEnvironment tables = StreamTableEnvironment.create(
                env, EnvironmentSettings.newInstance().withConfiguration((Configuration) env.getConfiguration()).build());
        if (request.has("numbers")) {
            DataStream<Long> numbers = env.fromSequence(0, request.get("numbers").asLong() - 1).setParallelism(1);
            tables.createTemporaryView("numbers", numbers.filter(new Crash<>()).setParallelism(1));
        }
        StreamStatementSet inserts = null;
        for (JsonNode statement : request.get("sql")) {
            String sql = statement.asText();
            if (sql.startsWith("INSERT")) {
                inserts = (inserts == null ? tables.createStatementSet() : inserts).addInsertSql(sql);
            } else if (sql.startsWith("SELECT")) {
                tables.toChangelogStream(tables.sqlQuery(sql)).filter(row -> SELECTED.add(row.toString()));
            } else {
                tables.executeSql(sql);
            }
        }
        if (inserts != null) {
            inserts.attachAsDataStream();
        }
    }

    private static Map<String, String> map(JsonNode object) {
        return JSON.convertValue(object, new TypeReference<Map<String, String>>() {});
    }
}
