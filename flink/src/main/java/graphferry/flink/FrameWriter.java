package graphferry.flink;

import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.jobgraph.JobType;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Gives Arrow streams to a worker and emits its rejects. A checkpoint passes once the target holds every row before it.
 *
 * <p>The only writer of a batch job sees all rows, and sees them all again after a failure. So its worker makes one
 * ordinary run of them, which any target takes.
 */
final class FrameWriter extends AbstractStreamOperator<String>
        implements OneInputStreamOperator<Tuple2<Integer, byte[]>, String> {
    private static final long serialVersionUID = 1;
    private static final int ASK_MILLIS = 1000;

    private final ObjectNode job;
    private final Mapping mapping;
    private transient Worker worker;
    private transient boolean hasNewRows;
    private transient int openFlushes;
    private transient boolean isDone;

    FrameWriter(Mapping mapping) {
        this.mapping = mapping;
        job = mapping.job();
    }

    @Override
    public void open() throws Exception {
        super.open();
        worker = new Worker();
        worker.send(Json.frame("table").put("name", mapping.table()), new ArrowWriter(mapping.sent()).finish());
        boolean follows = getContainingTask().getEnvironment().getJobType() != JobType.BATCH
                || getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks() > 1;
        worker.send(Json.frame("run").put("follow", follows).set("job", job), null);
        if (follows) {
            // Rejects come only with a flush, and a job need not have checkpoints.
            getProcessingTimeService().scheduleWithFixedDelay(time -> askForRejects(), ASK_MILLIS, ASK_MILLIS);
        }
    }

    @Override
    public void processElement(StreamRecord<Tuple2<Integer, byte[]>> batch) throws Exception {
        CompletableFuture<Void> sent = worker.send(Json.frame("rows"), batch.getValue().f1);
        hasNewRows = true;
        // The worker may take no more until its answers are read.
        while (!sent.isDone()) {
            CompletableFuture.anyOf(sent, worker.ready()).get();
            takeReady();
        }
    }

    private void askForRejects() throws Exception {
        takeReady();
        if (openFlushes == 0) {
            startFlush();
        }
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
        startFlush();
        while (openFlushes > 0 && !isDone) {
            take();
        }
    }

    @Override
    public void finish() throws Exception {
        worker.send(Json.frame("end"), null);
        while (!isDone) {
            take();
        }
    }

    private void startFlush() {
        if (hasNewRows && !isDone) {
            worker.send(Json.frame("flush"), null);
            openFlushes++;
            hasNewRows = false;
        }
    }

    private void takeReady() throws Exception {
        while (!isDone && worker.ready().isDone()) {
            take();
        }
    }

    private void take() throws Exception {
        Worker.Frame frame = worker.take();
        switch (frame.type()) {
            case "reject" -> output.collect(new StreamRecord<>(frame.line()));
            case "flushed" -> openFlushes--;
            case "done" -> isDone = true;
            default -> {}
        }
    }

    @Override
    public void close() throws Exception {
        if (worker != null) {
            worker.close();
        }
        super.close();
    }
}
