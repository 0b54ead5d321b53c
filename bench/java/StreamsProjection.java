import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.util.*;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.*;

/**
 * The benchmark's two projections in Kafka Streams, exactly once. Its time runs from the first record to the last, so
 * it leaves out the JVM's start, the first rebalance and the last commit. Neither topology repartitions.
 */
public class StreamsProjection {
  static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    JsonNode job = JSON.readTree(args[0]);
    String to = job.get("to").asText();
    var config = new Properties();
    config.put("bootstrap.servers", job.get("brokers").get(0).asText());
    config.put("application.id", to);
    config.put("state.dir", job.get("dir").asText());
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("default.key.serde", Serdes.ByteArraySerde.class);
    config.put("default.value.serde", Serdes.ByteArraySerde.class);
    config.put("num.stream.threads", Math.min(6, Runtime.getRuntime().availableProcessors()));
    // For throughput: as long as keyfold's transactions while it catches up, with a cache that spares repeated writes.
    config.put("commit.interval.ms", 2000);
    config.put("statestore.cache.max.bytes", 64 << 20);
    config.put("producer.transaction.timeout.ms", 60_000);
    config.put("producer.batch.size", 256 << 10);
    config.put("consumer.receive.buffer.bytes", -1);

    long records = job.get("records").asLong();
    var seen = new AtomicLong();
    var start = new AtomicLong();
    var finished = new CountDownLatch(1);
    var builder = new StreamsBuilder();
    var events = builder.<byte[], byte[]>stream(job.get("from").asText()).peek((key, value) -> {
      long count = seen.incrementAndGet();
      if (count == 1) start.set(System.nanoTime());
      if (count == records) finished.countDown();
    }).groupByKey();
    Materialized<byte[], byte[], KeyValueStore<Bytes, byte[]>> store = Materialized.as(
        job.get("inMemory").asBoolean() ? Stores.inMemoryKeyValueStore("state") : Stores.persistentKeyValueStore("state"));
    if (job.get("topology").asText().equals("fold")) {
      events.aggregate(() -> null, (key, event, order) -> fold(order, event), store).toStream().to(to);
    } else {
      events.aggregate(() -> null, (key, event, held) -> change(held, event), store).toStream()
          .map((key, held) -> KeyValue.pair(payload(key).get("id").asText().getBytes(), rowOf(held))).to(to);
    }

    var streams = new KafkaStreams(builder.build(), config);
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    streams.start();
    finished.await();
    double ms = (System.nanoTime() - start.get()) / 1e6;
    streams.close();
    System.out.println("took " + ms + " ms");
    System.in.read();
  }

  static byte[] fold(byte[] order, byte[] bytes) {
    try {
      JsonNode event = JSON.readTree(bytes);
      ObjectNode next = order == null ? JSON.createObjectNode() : (ObjectNode) JSON.readTree(order);
      next.set("rev", event.get("rev"));
      next.set("status", event.get("type"));
      next.set("customer", event.get("customer"));
      next.put("paid", next.path("paid").asLong() + event.get("amount").asLong());
      return JSON.writeValueAsBytes(next.put("events", next.path("events").asLong() + 1));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The state is the last change's position, and then the row unless it is deleted. */
  static byte[] change(byte[] held, byte[] bytes) {
    try {
      JsonNode event = payload(bytes);
      long lsn = event.get("source").get("lsn").asLong();
      if (held != null && lsn < ByteBuffer.wrap(held).getLong()) return held;
      byte[] row = {};
      if (event.get("after") instanceof ObjectNode after) {
        after.put("price", new BigDecimal(new BigInteger(after.get("price").binaryValue()), 2).toPlainString());
        after.put("made", LocalDate.ofEpochDay(after.get("made").asLong()).toString());
        if (after.get("description").asText().equals("__debezium_unavailable_value")) {
          after.set("description", JSON.readTree(rowOf(held)).get("description"));
        }
        row = JSON.writeValueAsBytes(after);
      }
      return ByteBuffer.allocate(8 + row.length).putLong(lsn).put(row).array();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static byte[] rowOf(byte[] held) {
    return held.length == 8 ? null : Arrays.copyOfRange(held, 8, held.length);
  }

  /** Skips the schema: this program knows its columns. */
  static JsonNode payload(byte[] bytes) {
    try (JsonParser parser = JSON.createParser(bytes)) {
      parser.nextToken();
      while (!"payload".equals(parser.nextFieldName())) {
        parser.nextToken();
        parser.skipChildren();
      }
      parser.nextToken();
      return parser.readValueAsTree();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
