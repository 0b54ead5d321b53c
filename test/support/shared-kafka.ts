/** `host:port` of the Apache Kafka that all peer tests share. Use unique names on it, and never stop it. */
export function sharedKafka(): string {
  const address = process.env.KEYFOLD_TEST_KAFKA
  if (!address) throw new Error('No shared Kafka: run this with `npm run test:peers`, or set KEYFOLD_TEST_KAFKA.')
  return address
}
