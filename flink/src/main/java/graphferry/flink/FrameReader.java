package graphferry.flink;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.types.Either;

/** Reads one split after another, with one worker. */
final class FrameReader implements SourceReader<Either<String, byte[]>, Split> {
    private final SourceReaderContext context;
    private final ObjectNode read;
    /** The first is the one that is read. */
    private final Deque<Split> splits = new ArrayDeque<>();
    /** They wait for the cursor that covers them, or a restart would give them twice. */
    private final Deque<String> rejects = new ArrayDeque<>();

    private CompletableFuture<Void> answered = new CompletableFuture<>();
    private Worker worker;
    private boolean isReading;
    private boolean hasAllSplits;

    FrameReader(SourceReaderContext context, ObjectNode read) {
        this.context = context;
        this.read = read;
    }

    @Override
    public void start() {
        if (splits.isEmpty()) {
            context.sendSplitRequest();
        }
    }

    @Override
    public InputStatus pollNext(ReaderOutput<Either<String, byte[]>> output) throws Exception {
        if (splits.isEmpty()) {
            answered = answered.isDone() ? new CompletableFuture<>() : answered;
            return hasAllSplits ? InputStatus.END_OF_INPUT : InputStatus.NOTHING_AVAILABLE;
        }
        if (!isReading) {
            worker = worker == null ? new Worker() : worker;
            worker.send(read.deepCopy().<ObjectNode>setAll(splits.element().json()).without("id"), null);
            splits.addFirst(splits.remove().without("learnt"));
            isReading = true;
        }
        if (!worker.ready().isDone()) {
            return InputStatus.NOTHING_AVAILABLE;
        }
        Worker.Frame frame = worker.take();
        switch (frame.type()) {
            case "reject" -> rejects.add(frame.line());
            case "rows" -> {
                while (!rejects.isEmpty()) {
                    output.collect(Either.Left(rejects.remove()));
                }
                output.collect(Either.Right(frame.rows()));
                splits.addFirst(splits.remove().with("cursor", frame.header().get("cursor")));
            }
            case "done" -> {
                splits.remove();
                isReading = false;
                start();
            }
            default -> {}
        }
        return InputStatus.MORE_AVAILABLE;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return isReading ? worker.ready().handle((frame, failure) -> null) : answered;
    }

    @Override
    public void addSplits(List<Split> more) {
        splits.addAll(more);
        answered.complete(null);
    }

    @Override
    public void notifyNoMoreSplits() {
        hasAllSplits = true;
        answered.complete(null);
    }

    @Override
    public List<Split> snapshotState(long checkpoint) {
        return new ArrayList<>(splits);
    }

    @Override
    public void close() {
        if (worker != null) {
            worker.close();
        }
    }
}
