import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.transaction.Transaction;
import org.apache.pulsar.common.schema.KeyValue;
import org.apache.pulsar.common.schema.KeyValueEncodingType;

/**
 * Pulsar's own client: {@code java Vendor.java URL TOPIC...}.
 *
 * <p>It fills topics named {@code vendor-*} in each way that a producer can. Then it prints a line for each message of
 * the given topics, which have 3 partitions: the topic, whether the partition is the one it would pick, key and value.
 */
public class Vendor {
    public static void main(String[] arguments) throws Exception {
        try (PulsarClient client = PulsarClient.builder().serviceUrl(arguments[0]).enableTransaction(true).build()) {
            for (CompressionType compression : CompressionType.values()) {
                var builder = client.newProducer().topic("vendor-" + compression.name().toLowerCase());
                try (var producer = builder.compressionType(compression).batchingMaxMessages(7).create()) {
                    for (int id = 0; id < 20; id++) producer.newMessage().key("k" + id).value(row(id, 50)).sendAsync();
                    producer.flush();
                }
            }
            var chunking = client.newProducer().topic("vendor-chunks").enableBatching(false).enableChunking(true);
            try (var producer = chunking.chunkMaxMessageSize(1000).create()) {
                for (int id = 0; id < 20; id++) producer.newMessage().key("k" + id).value(row(id, id * 300)).send();
            }
            for (KeyValueEncodingType encoding : KeyValueEncodingType.values()) {
                var schema = Schema.KeyValue(Schema.BYTES, Schema.BYTES, encoding);
                try (var producer = client.newProducer(schema).topic("vendor-" + encoding.name().toLowerCase()).create()) {
                    for (int id = 0; id < 20; id++) producer.send(new KeyValue<>(("k" + id).getBytes(), row(id, 50)));
                }
            }
            // It ends in an aborted message and a marker.
            try (var producer = client.newProducer().topic("vendor-transactions").create()) {
                for (int id = 0; id < 20; id += 5) {
                    Transaction kept = begin(client), aborted = begin(client);
                    for (int one = id; one < id + 5; one++) producer.newMessage(kept).key("k" + one).value(row(one, 50)).send();
                    kept.commit().get();
                    producer.newMessage(aborted).value(row(-1, 0)).send();
                    aborted.abort().get();
                }
            }
            for (int topic = 1; topic < arguments.length; topic++) print(client, arguments[topic]);
        }
        System.exit(0);
    }

    static Transaction begin(PulsarClient client) throws Exception {
        return client.newTransaction().withTransactionTimeout(1, TimeUnit.MINUTES).build().get();
    }

    static byte[] row(int id, int length) {
        return ("{\"id\":" + id + ",\"text\":\"" + "x".repeat(length) + "\"}").getBytes();
    }

    static void print(PulsarClient client, String topic) throws Exception {
        for (int partition = 0; partition < 3; partition++) {
            var builder = client.newReader().topic(topic + "-partition-" + partition);
            try (var reader = builder.startMessageId(MessageId.earliest).create()) {
                while (reader.hasMessageAvailable()) {
                    Message<byte[]> message = reader.readNext();
                    int hash = org.apache.pulsar.client.impl.JavaStringHash.getInstance().makeHash(message.getKey());
                    String value = new String(message.getValue(), StandardCharsets.UTF_8);
                    System.out.println(String.join("\t", topic, "" + (hash % 3 == partition), message.getKey(), value));
                }
            }
        }
    }
}
