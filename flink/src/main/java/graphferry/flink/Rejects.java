package graphferry.flink;

import java.io.IOException;
import java.util.List;
import org.apache.flink.api.common.accumulators.ListAccumulator;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.util.Collector;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The one task that accounts for the rejects of a source or sink, and fails the job past the budget. It emits nothing. */
final class Rejects<T> extends RichFlatMapFunction<String, T> implements CheckpointedFunction {
    private static final long serialVersionUID = 1;
    private static final Logger LOG = LoggerFactory.getLogger(Rejects.class);
    /** Accumulators travel with each heartbeat. */
    private static final int LISTED = 1000;

    private final int budget;
    private final LongCounter count = new LongCounter();
    private final ListAccumulator<String> first = new ListAccumulator<>();
    private transient ListState<Long> savedCount;
    private transient ListState<String> savedFirst;

    Rejects(Options options) {
        budget = options.budget();
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        OperatorStateStore store = context.getOperatorStateStore();
        savedCount = store.getListState(new ListStateDescriptor<>("count-1", Long.class));
        savedFirst = store.getListState(new ListStateDescriptor<>("first-1", String.class));
        savedCount.get().forEach(count::add);
        savedFirst.get().forEach(first::add);
        getRuntimeContext().addAccumulator(Graphferry.REJECTED, count);
        getRuntimeContext().addAccumulator(Graphferry.REJECTS, first);
        getRuntimeContext().getMetricGroup().gauge("rejected", count::getLocalValue);
    }

    @Override
    public void flatMap(String line, Collector<T> nothing) throws IOException {
        ObjectNode reject = log(line);
        count.add(1);
        if (count.getLocalValue() <= LISTED) {
            first.add(reject.toString());
        }
        judge(reject, count.getLocalValue(), budget);
    }

    /** Without a budget there is nothing to count, and any task can fail the job. */
    static void refuse(String line) throws IOException {
        judge(log(line), 1, 0);
    }

    /** Gives it without its row. */
    private static ObjectNode log(String line) throws IOException {
        LOG.warn("rejected {}", line);
        return Json.parse(line).retain("table", "origin", "column", "reason", "unknown");
    }

    private static void judge(ObjectNode reject, long count, int budget) {
        if (reject.path("unknown").asBoolean()) {
            throw new SuppressRestartsException(new IOException("graphferry cannot tell if a row was written: " + reject));
        }
        if (count > budget) {
            String message = "graphferry has rejected more rows than the %d that `max_rejects` allows: %s";
            throw new SuppressRestartsException(new IOException(message.formatted(budget, reject)));
        }
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        savedCount.update(List.of(count.getLocalValue()));
        savedFirst.update(first.getLocalValue());
    }
}
