import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka's Java client, driven by test/support/java-client.ts. Each input line is a JSON command, which runs on a thread
 * of its own and is answered by a line with its id. Bytes travel as base64.
 */
public class ScriptedClient {
  static final ObjectMapper JSON = new ObjectMapper();
  static final Duration READ_DEADLINE = Duration.ofMinutes(2);
  static final Map<String, Producer<byte[], byte[]>> producers = new ConcurrentHashMap<>();

  public static void main(String[] args) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      JsonNode command = JSON.readTree(line);
      new Thread(() -> answer(command)).start();
    }
    System.exit(0);
  }

  static void answer(JsonNode command) {
    ObjectNode reply = JSON.createObjectNode().set("id", command.get("id"));
    try {
      reply.set("result", JSON.valueToTree(execute(command)));
    } catch (Throwable error) {
      reply.put("error", (error instanceof ExecutionException ? error.getCause() : error).toString());
    }
    System.out.println(reply);
  }

  static Object execute(JsonNode command) throws Exception {
    String name = command.path("producer").asText();
    var producer = producers.get(name);
    switch (command.get("op").asText()) {
      case "open" -> {
        var config = config(command);
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        producers.put(name, producer);
        if (config.containsKey("transactional.id")) producer.initTransactions();
      }
      case "send" -> {
        return send(producer, command);
      }
      case "begin" -> producer.beginTransaction();
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      case "close" -> producers.remove(name).close(Duration.ZERO);
      case "read" -> {
        return read(command);
      }
      default -> {
        try (Admin admin = Admin.create(config(command))) {
          return administer(admin, command);
        }
      }
    }
    return null;
  }

  static Object send(Producer<byte[], byte[]> producer, JsonNode command) throws Exception {
    var sent = new ArrayList<Future<RecordMetadata>>();
    for (JsonNode given : command.get("records")) {
      var record = new ProducerRecord<>(
          command.get("topic").asText(),
          given.hasNonNull("partition") ? given.get("partition").asInt() : null,
          given.hasNonNull("timestamp") ? given.get("timestamp").asLong() : null,
          given.get("key").binaryValue(),
          given.get("value").binaryValue());
      for (JsonNode header : given.get("headers")) {
        record.headers().add(header.get("key").asText(), header.get("value").binaryValue());
      }
      sent.add(producer.send(record));
    }
    producer.flush();
    var positions = new ArrayList<Object>();
    for (var pending : sent) positions.add(Map.of("partition", pending.get().partition(), "offset", pending.get().offset()));
    return positions;
  }

  static ArrayNode read(JsonNode command) throws TimeoutException {
    String topic = command.get("topic").asText();
    var consumer = new KafkaConsumer<>(config(command), new ByteArrayDeserializer(), new ByteArrayDeserializer());
    try {
      var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
      if (partitions.isEmpty()) throw new UnknownTopicOrPartitionException(topic);
      consumer.assign(partitions);
      var ends = consumer.endOffsets(partitions);
      ArrayNode records = JSON.createArrayNode();
      long deadline = System.nanoTime() + READ_DEADLINE.toNanos();
      while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
        if (System.nanoTime() > deadline) throw new TimeoutException("Did not reach " + ends);
        for (var record : consumer.poll(Duration.ofMillis(20))) describe(record, records.addObject());
      }
      return records;
    } finally {
      consumer.close(CloseOptions.timeout(Duration.ZERO));
    }
  }

  static void describe(ConsumerRecord<byte[], byte[]> record, ObjectNode out) {
    out.put("partition", record.partition()).put("offset", record.offset()).put("timestamp", record.timestamp());
    ArrayNode headers = out.put("key", record.key()).put("value", record.value()).putArray("headers");
    for (Header header : record.headers()) headers.addObject().put("key", header.key()).put("value", header.value());
  }

  static Object administer(Admin admin, JsonNode command) throws Exception {
    String topic = command.path("topic").asText();
    var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
    int partitions = command.path("partitions").asInt();
    switch (command.get("op").asText()) {
      case "createTopic" -> {
        var wanted = new NewTopic(topic, partitions, (short) command.get("replicationFactor").asInt());
        admin.createTopics(List.of(wanted.configs(strings(command.get("topicConfig"))))).all().get();
        awaitLeaders(admin, topic, partitions);
      }
      case "createPartitions" -> {
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitions))).all().get();
        awaitLeaders(admin, topic, partitions);
      }
      case "deleteTopic" -> admin.deleteTopics(List.of(topic)).all().get();
      case "alterConfig" -> {
        var changes = strings(command.get("topicConfig")).entrySet().stream()
            .map(entry -> new AlterConfigOp(new ConfigEntry(entry.getKey(), entry.getValue()), AlterConfigOp.OpType.SET));
        admin.incrementalAlterConfigs(Map.of(resource, changes.toList())).all().get();
      }
      case "describeConfig" -> {
        var values = new HashMap<String, String>();
        var config = admin.describeConfigs(List.of(resource)).all().get().get(resource);
        for (var entry : config.entries()) values.put(entry.name(), entry.value());
        return values;
      }
      case "deleteRecords" -> {
        var partition = new TopicPartition(topic, command.get("partition").asInt());
        admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(command.get("before").asLong()))).all().get();
      }
      case "offsets" -> {
        return offsets(admin, topic);
      }
      case "groupOffsets" -> {
        var offsets = new HashMap<Integer, Long>();
        var all = admin.listConsumerGroupOffsets(command.get("group").asText()).partitionsToOffsetAndMetadata().get();
        all.forEach((partition, committed) -> {
          if (partition.topic().equals(topic)) offsets.put(partition.partition(), committed.offset());
        });
        return offsets;
      }
      default -> throw new IllegalArgumentException("Unknown command " + command.get("op"));
    }
    return null;
  }

  /** The controller confirms a change before the brokers have applied it. */
  static void awaitLeaders(Admin admin, String topic, int partitions) throws Exception {
    for (int attempt = 0; attempt < 3000; attempt++, Thread.sleep(20)) {
      try {
        if (offsets(admin, topic).size() == partitions) return;
      } catch (ExecutionException error) {
        if (!(error.getCause() instanceof UnknownTopicOrPartitionException)) throw error;
      }
    }
    throw new TimeoutException(topic + " never had " + partitions + " partitions");
  }

  static List<Object> offsets(Admin admin, String topic) throws Exception {
    var offsets = new ArrayList<Object>();
    for (var info : admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()) {
      var partition = new TopicPartition(topic, info.partition());
      offsets.add(Map.of(
          "partition", info.partition(),
          "start", offset(admin, partition, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED),
          "stable", offset(admin, partition, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED),
          "end", offset(admin, partition, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED),
          "leader", info.leader() == null ? -1 : info.leader().id()));
    }
    return offsets;
  }

  static long offset(Admin admin, TopicPartition partition, OffsetSpec spec, IsolationLevel level) throws Exception {
    return admin.listOffsets(Map.of(partition, spec), new ListOffsetsOptions(level)).partitionResult(partition).get().offset();
  }

  static Map<String, Object> config(JsonNode command) {
    return new HashMap<>(strings(command.get("config")));
  }

  static Map<String, String> strings(JsonNode object) {
    var values = new HashMap<String, String>();
    object.properties().forEach(entry -> values.put(entry.getKey(), entry.getValue().asText()));
    return values;
  }
}
