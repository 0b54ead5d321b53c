import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Writes at a steady rate, and answers each input line with the p99 in milliseconds of the writes acknowledged since
 * the line before. Kafka's own perf tool has only whole milliseconds, and no percentile for a chosen window.
 */
public class LatencyProbe {
  static final long INTERVAL_NS = 1_000_000;
  static final List<Double> latencies = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    new Thread(() -> write(args[0], args[1])).start();
    var input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      synchronized (latencies) {
        while (latencies.isEmpty()) latencies.wait();
        Collections.sort(latencies);
        System.out.println(latencies.get((int) (latencies.size() * 0.99)));
        latencies.clear();
      }
    }
    System.exit(0);
  }

  static void write(String address, String topic) {
    Map<String, Object> config = Map.of("bootstrap.servers", address, "linger.ms", 0);
    var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    producer.partitionsFor(topic);
    // Sends don't wait for replies, so a stall counts against every write that it delays.
    for (long due = System.nanoTime(); ; due += INTERVAL_NS) {
      LockSupport.parkNanos(due - System.nanoTime());
      long sent = System.nanoTime();
      producer.send(new ProducerRecord<>(topic, new byte[100]), (metadata, error) -> {
        if (error != null) {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
        }
        synchronized (latencies) {
          latencies.add((System.nanoTime() - sent) / 1e6);
          latencies.notify();
        }
      });
    }
  }
}
