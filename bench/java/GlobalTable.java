import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.*;

/** Restores a topic into a Kafka Streams global table on RocksDB. Answers each JSON line with another. */
public class GlobalTable {
  static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      System.out.println(JSON.writeValueAsString(restore(JSON.readTree(line))));
    }
  }

  static Object restore(JsonNode command) throws Exception {
    var config = new Properties();
    config.putAll(Map.of(
        "application.id", "global-" + UUID.randomUUID(),
        "bootstrap.servers", command.get("address").asText(),
        "state.dir", command.get("dir").asText(),
        "global.consumer.isolation.level", "read_committed",
        "global.consumer.max.partition.fetch.bytes", 8 << 20,
        "global.consumer.fetch.max.bytes", 64 << 20,
        "global.consumer.receive.buffer.bytes", -1,
        "global.consumer.max.poll.records", 10_000,
        "global.consumer.fetch.max.wait.ms", 10));
    var builder = new StreamsBuilder();
    builder.globalTable(
        command.get("topic").asText(),
        Consumed.with(Serdes.String(), Serdes.ByteArray()),
        Materialized.as(Stores.persistentTimestampedKeyValueStore("table")));
    System.gc();
    long start = System.nanoTime();
    try (var streams = new KafkaStreams(builder.build(), config)) {
      var running = new CompletableFuture<Void>();
      streams.setStateListener((state, previous) -> {
        if (state == KafkaStreams.State.RUNNING) running.complete(null);
        if (state == KafkaStreams.State.ERROR) running.completeExceptionally(new IllegalStateException("It failed"));
      });
      streams.start();
      running.get();
      double ms = (System.nanoTime() - start) / 1e6;
      ReadOnlyKeyValueStore<String, byte[]> table =
          streams.store(StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.keyValueStore()));
      return Map.of("values", Map.of("ms", ms), "state", digest(table));
    }
  }

  /** The same sum as `digest` in sides/probe.js. */
  static String digest(ReadOnlyKeyValueStore<String, byte[]> table) {
    int count = 0;
    int sum = 0;
    try (var entries = table.all()) {
      for (; entries.hasNext(); count++) {
        var entry = entries.next();
        int hash = 0x811c9dc5;
        for (char c : (entry.key + "=" + new String(entry.value, UTF_8)).toCharArray()) hash = (hash ^ c) * 0x01000193;
        sum += hash;
      }
    }
    return count + " keys, digest " + Integer.toHexString(sum);
  }
}
