package graphferry.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.concurrent.ExecutorThreadFactory;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A process of {@code graphferry worker}, whose contract is docs/worker.md.
 *
 * <p>Its pipes have threads of their own, since a task that waits on a pipe cannot be cancelled.
 */
final class Worker implements AutoCloseable {
    private static final Logger LOG = LoggerFactory.getLogger(Worker.class);
    private static final int VERSION = 1;
    private static final String SHIPPED = "bin/graphferry";
    private static final int KEPT_NOTES = 10;
    private static final int SECONDS_TO_STOP = 5;

    record Frame(ObjectNode header, byte[] rows) {
        String type() {
            return header.path("type").asText();
        }

        /** For a reject, its line of a rejects file. */
        String line() {
            return header.deepCopy().without("type").toString();
        }
    }

    private final ExecutorService threads = Executors.newCachedThreadPool(new ExecutorThreadFactory("graphferry"));
    private final Process process = launch();
    private final DataInputStream answers = new DataInputStream(process.getInputStream());
    private final CompletableFuture<String> lastNotes = CompletableFuture.supplyAsync(this::logNotes, threads);
    private CompletableFuture<Frame> next = CompletableFuture.supplyAsync(this::read, threads);
    private CompletableFuture<Void> sent = CompletableFuture.completedFuture(null);
    private volatile boolean isClosed;

    Worker() throws IOException {}

    /** One at a time: a file cannot be run while another thread's child has it open for writing. */
    private static synchronized Process launch() throws IOException {
        try (InputStream shipped = Thread.currentThread().getContextClassLoader().getResourceAsStream(SHIPPED)) {
            if (shipped == null) {
                return new ProcessBuilder("graphferry", "worker").start();
            }
            Path folder = Files.createTempDirectory("graphferry");
            CompletableFuture<?> unused = CompletableFuture.completedFuture(null);
            try {
                Path binary = folder.resolve("graphferry");
                Files.copy(shipped, binary);
                binary.toFile().setExecutable(true);
                Process process = new ProcessBuilder(binary.toString(), "worker").start();
                unused = process.onExit();
                return process;
            } finally {
                unused.thenRun(() -> FileUtils.deleteDirectoryQuietly(folder.toFile()));
            }
        } catch (IOException cause) {
            String help = "put it on the PATH of the job manager and the task managers, or in the job's jar as ";
            throw new IOException("cannot run graphferry: " + help + SHIPPED, cause);
        }
    }

    /** Sends a frame after those before it, and completes when it is on its way. {@code rows} can be null. */
    CompletableFuture<Void> send(ObjectNode header, byte[] rows) {
        byte[] line = ((rows == null ? header : header.put("bytes", rows.length)) + "\n").getBytes(UTF_8);
        sent = sent.thenRunAsync(() -> write(line, rows == null ? new byte[0] : rows), threads);
        return sent;
    }

    private void write(byte[] line, byte[] rows) {
        try {
            OutputStream requests = process.getOutputStream();
            requests.write(line);
            requests.write(rows);
            requests.flush();
        } catch (IOException gone) {
            // Its last frame says why.
        }
    }

    /** Completes when {@link #take} need not wait. */
    CompletableFuture<?> ready() {
        return next;
    }

    /** The next frame. An error is thrown, and ends the job for good if another try would fail too. */
    Frame take() throws IOException, InterruptedException, ExecutionException {
        Frame frame = next.get();
        ObjectNode header = frame.header();
        if (frame.type().equals("error")) {
            String help = header.hasNonNull("help") ? "\nhelp: " + header.get("help").asText() : "";
            // The worker's words are for a caller of its own.
            help = help.replace("leave out `follow`", "use Flink's batch mode, with one writer");
            IOException error = new IOException("graphferry: " + header.path("message").asText() + help);
            if (header.path("kind").asText().equals("usage")) {
                throw new SuppressRestartsException(error);
            }
            throw error;
        }
        if (frame.type().equals("hello") && header.path("version").asInt() != VERSION) {
            String message = "graphferry has version %s of the worker interface, and this connector needs %d";
            throw new SuppressRestartsException(new IOException(message.formatted(header.get("version"), VERSION)));
        }
        next = CompletableFuture.supplyAsync(this::read, threads);
        return frame;
    }

    private Frame read() {
        try {
            ByteArrayOutputStream line = new ByteArrayOutputStream();
            for (byte one = answers.readByte(); one != '\n'; one = answers.readByte()) {
                line.write(one);
            }
            ObjectNode header = Json.parse(line.toString(UTF_8));
            byte[] rows = new byte[header.path("bytes").asInt()];
            answers.readFully(rows);
            return new Frame(header, rows);
        } catch (IOException cause) {
            String fault = cause instanceof EOFException ? "" : " (" + cause.getMessage() + ")";
            int code = awaitExit();
            String notes = lastNotes.copy().completeOnTimeout("", SECONDS_TO_STOP, TimeUnit.SECONDS).join();
            String message = "the worker died with exit code " + code + fault + notes;
            return new Frame(Json.frame("error").put("message", message), null);
        }
    }

    /** Gives the last of them, once there are no more. */
    private String logNotes() {
        Deque<String> last = new ArrayDeque<>();
        try (BufferedReader notes = process.errorReader(UTF_8)) {
            for (String note = notes.readLine(); note != null; note = notes.readLine()) {
                // A worker that is closed says that it was interrupted, which is no news.
                if (!isClosed) {
                    LOG.info("{}", note);
                }
                last.add("\n" + note);
                if (last.size() > KEPT_NOTES) {
                    last.remove();
                }
            }
        } catch (IOException gone) {
            // Those so far must do.
        }
        return String.join("", last);
    }

    private int awaitExit() {
        process.onExit().completeOnTimeout(null, SECONDS_TO_STOP, TimeUnit.SECONDS).join();
        process.toHandle().destroyForcibly();
        return process.onExit().join().exitValue();
    }

    /** Waits for its end, so that it cannot overwrite what the task's next attempt writes. */
    @Override
    public void close() {
        isClosed = true;
        process.toHandle().destroy();
        IOUtils.closeQuietly(answers);
        awaitExit();
        threads.shutdown();
    }
}
