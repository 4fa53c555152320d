import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/** Lets all rows pass. Early on it has a checkpoint taken, and when that is complete it kills the cluster's workers. */
final class Crash<T> extends RichFilterFunction<T> implements CheckpointedFunction {
    static final AtomicLong IN_CHECKPOINT = new AtomicLong();
    static final AtomicLong AFTER_RESTART = new AtomicLong();

    private static final int ROWS_BEFORE = 1000;
    private static final AtomicLong FIRST_TRY = new AtomicLong();
    private static final AtomicBoolean HAS_KILLED = new AtomicBoolean();
    private static volatile CompletableFuture<String> checkpoint;

    private transient ListState<Long> saved;
    private long rows;
    private transient CompletableFuture<String> passed;

    static void reset() {
        List.of(IN_CHECKPOINT, AFTER_RESTART, FIRST_TRY).forEach(count -> count.set(0));
        HAS_KILLED.set(false);
        checkpoint = null;
    }

    @Override
    public boolean filter(T row) throws Exception {
        rows++;
        if (getRuntimeContext().getTaskInfo().getAttemptNumber() > 0) {
            AFTER_RESTART.incrementAndGet();
        } else if (FIRST_TRY.incrementAndGet() >= ROWS_BEFORE) {
            advance();
            // The rows must not run out first. Until the barrier, they stand in its way.
            Thread.sleep(passed == checkpoint ? 20 : 1);
        }
        return true;
    }

    private static synchronized void advance() {
        // Flink gives a checkpoint up if a task starts or finishes meanwhile.
        boolean isDone = checkpoint != null && checkpoint.isDone();
        if (checkpoint == null || isDone && checkpoint.isCompletedExceptionally()) {
            checkpoint = Cluster.cluster.triggerCheckpoint(Cluster.job);
        } else if (isDone && !HAS_KILLED.getAndSet(true)) {
            ProcessHandle.current().children().forEach(ProcessHandle::destroyForcibly);
        }
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        saved.update(List.of(rows));
        passed = checkpoint;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        saved = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("rows", Long.class));
        saved.get().forEach(IN_CHECKPOINT::addAndGet);
    }
}
