import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes a keyed topic of the shape that each JSON line describes, and answers with the number of records. */
public class ShapedLoad {
  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      JsonNode shape = new ObjectMapper().readTree(line);
      // One producer waits for each commit, so it takes many to write many transactions.
      int producers = shape.has("transactionRecords") ? 16 : 1;
      var tasks = new ArrayList<Callable<Void>>();
      for (int i = 0; i < producers; i++) {
        int seed = i;
        tasks.add(() -> write(shape, seed, shape.get("records").asInt() / producers));
      }
      var pool = Executors.newFixedThreadPool(producers);
      for (var result : pool.invokeAll(tasks)) result.get();
      pool.shutdown();
      System.out.println(shape.get("records"));
    }
  }

  static Void write(JsonNode shape, int seed, int records) throws Exception {
    String topic = shape.get("topic").asText();
    int perTransaction = shape.path("transactionRecords").asInt();
    var config = new HashMap<String, Object>();
    config.put("bootstrap.servers", shape.get("address").asText());
    config.put("compression.type", shape.path("compression").asText("none"));
    config.put("batch.size", shape.path("batchBytes").asInt(16384));
    // The producer slows to a crawl when a great many batches wait.
    if (shape.has("batchBytes")) config.put("buffer.memory", 64 * 1024);
    if (perTransaction > 0) config.put("transactional.id", topic + "-" + seed);
    var random = new SplittableRandom(seed);
    var failure = new CompletableFuture<Void>();
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      if (perTransaction > 0) producer.initTransactions();
      for (int rev = 0; rev < records; rev++) {
        if (perTransaction > 0 && rev % perTransaction == 0) producer.beginTransaction();
        double draw = Math.pow(random.nextDouble(), shape.path("skew").asDouble(1));
        String key = shape.path("keyPrefix").asText("user-") + (10_000_000_000L + (long) (draw * shape.get("keys").asInt()));
        boolean deletes = random.nextDouble() < shape.path("tombstones").asDouble();
        var record = new ProducerRecord<>(topic, key, deletes ? null : value(rev, shape.path("valueBytes").asInt(100), random));
        producer.send(record, (metadata, error) -> { if (error != null) failure.completeExceptionally(error); });
        if (perTransaction == 0 || ((rev + 1) % perTransaction != 0 && rev + 1 < records)) continue;
        producer.flush();
        if (random.nextInt(10) == 0) producer.abortTransaction();
        else producer.commitTransaction();
      }
    }
    return failure.getNow(null);
  }

  /** Lengths vary by a quarter either way, so that a value seldom fits its predecessor's place exactly. */
  static String value(int rev, int meanBytes, SplittableRandom random) {
    int length = meanBytes * 3 / 4 + random.nextInt(meanBytes / 2);
    var text = new StringBuilder("{\"rev\":").append(rev).append(",\"plan\":\"team\",\"locale\":\"en-GB\",\"token\":\"");
    while (text.length() < length) text.append(Integer.toHexString(random.nextInt()));
    text.setLength(length - 2);
    return text.append("\"}").toString();
  }
}
