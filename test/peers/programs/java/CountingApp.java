import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Counts the values of a topic exactly once. Arguments: address, application id, input, output, state folder. */
public class CountingApp {
  public static void main(String[] args) {
    var config = new Properties();
    config.put("bootstrap.servers", args[0]);
    config.put("application.id", args[1]);
    config.put("state.dir", args[4]);
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("default.key.serde", Serdes.StringSerde.class);
    config.put("default.value.serde", Serdes.StringSerde.class);
    // Without a cache every update reaches the changelog, which gives the cleaner work.
    config.put("statestore.cache.max.bytes", 0);
    // The group waits this long for a killed instance.
    config.put("session.timeout.ms", 10_000);

    var builder = new StreamsBuilder();
    builder.<String, String>stream(args[2])
        .groupBy((key, word) -> word)
        .count(Materialized.as("counts"))
        .toStream()
        .mapValues(count -> count.toString())
        .to(args[3]);

    var streams = new KafkaStreams(builder.build(), config);
    streams.setGlobalStateRestoreListener(new StateRestoreListener() {
      public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

      public void onBatchRestored(TopicPartition partition, String store, long end, long records) {
        System.out.println(records);
      }

      public void onRestoreEnd(TopicPartition partition, String store, long records) {}
    });
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    streams.start();
  }
}
