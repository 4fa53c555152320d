package graphferry.flink;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.util.ExceptionUtils;

/** Has a worker list the splits, once in a job's life, and gives one to each reader that asks. */
final class Enumerator implements SplitEnumerator<Split, ObjectNode> {
    /** Flink limits the size of its messages. */
    private static final int MOST_LEARNT = 2 << 20;

    private final SplitEnumeratorContext<Split> context;
    private final ObjectNode what;
    private final Deque<Split> splits = new ArrayDeque<>();
    private final Set<Integer> waiting = new LinkedHashSet<>();
    /** Null until the splits are listed. It names every file, so only a split that is being read has a copy. */
    private JsonNode versions;
    /** What spares a reader's worker a pass over the source. It is in no checkpoint, since a worker can do without. */
    private JsonNode learnt;

    private final Set<Integer> told = new HashSet<>();

    Enumerator(SplitEnumeratorContext<Split> context, ObjectNode what, ObjectNode state) {
        this.context = context;
        this.what = what;
        versions = state.hasNonNull("versions") ? state.get("versions") : null;
        state.path("splits").forEach(split -> splits.add(new Split((ObjectNode) split)));
    }

    @Override
    public void start() {
        if (versions == null) {
            context.callAsync(this::list, this::takeUp);
        }
    }

    private ObjectNode list() throws Exception {
        try (Worker worker = new Worker()) {
            worker.send(Json.frame("splits").setAll(what), null);
            while (true) {
                Worker.Frame frame = worker.take();
                if (frame.type().equals("done")) {
                    return frame.header();
                }
            }
        }
    }

    private void takeUp(ObjectNode listed, Throwable failure) {
        if (failure != null) {
            ExceptionUtils.rethrow(failure);
        }
        versions = listed.get("versions");
        learnt = listed.path("learnt").toString().length() <= MOST_LEARNT ? listed.get("learnt") : null;
        listed.get("splits").forEach(it -> splits.add(new Split(Json.object().put("id", splits.size()).set("split", it))));
        waiting.retainAll(context.registeredReaders().keySet());
        waiting.forEach(reader -> handleSplitRequest(reader, null));
    }

    @Override
    public void handleSplitRequest(int reader, String host) {
        if (versions == null) {
            waiting.add(reader);
        } else if (splits.isEmpty()) {
            context.signalNoMoreSplits(reader);
        } else {
            Split split = splits.remove().with("versions", versions);
            context.assignSplit(learnt != null && told.add(reader) ? split.with("learnt", learnt) : split, reader);
        }
    }

    @Override
    public void addSplitsBack(List<Split> returned, int reader) {
        for (int index = returned.size() - 1; index >= 0; index--) {
            splits.addFirst(returned.get(index).without("versions").without("learnt"));
        }
    }

    @Override
    public void addReader(int reader) {
        told.remove(reader);
    }

    @Override
    public ObjectNode snapshotState(long checkpoint) {
        ObjectNode state = Json.object().set("versions", versions);
        state.putArray("splits").addAll(splits.stream().map(Split::json).toList());
        return state;
    }

    @Override
    public void close() {}
}
