// The list of commands. Each one's implementation is in commands/, and is loaded only when it runs.
import { type Command, Option } from 'commander'
import { COMPRESSIONS } from '../protocol/compression.js'
import { action } from './action.js'
import { portNumber, repeated, settings, wholeNumber } from './arguments.js'

export function addCommands(program: Command): void {
  program
    .command('serve')
    .description('run the broker on the data folder')
    .option('--host <host>', 'the address to listen on', '127.0.0.1')
    .option('--port <port>', 'the port to listen on; 0 picks a free one', portNumber, 9092)
    .option('--advertised-address <host[:port]>', 'where clients are told to connect, behind a port mapping')
    .option('--tls-key <file>', 'the private key, in PEM')
    .option('--tls-cert <file>', 'the certificate chain, in PEM')
    .option('--users-file <file>', 'lines of name=password; clients must log in (or the lines in KEYFOLD_USERS)')
    .option('--allow-anonymous', 'listen beyond loopback without users')
    .option('--no-auto-create-topics', 'refuse to create a topic just because a client names it')
    .option('--default-partitions <n>', 'for a topic created without a count', wholeNumber(1), 1)
    .addOption(
      new Option('--log-level <level>', 'of the JSON logs on standard error')
        .choices(['debug', 'info', 'warn', 'error', 'silent'])
        .default('info'),
    )
    .action(action(async () => (await import('./commands/serve.js')).serve))

  addTopicCommands(program.command('topics').description('create, list, describe, alter or delete topics'))

  program
    .command('load')
    .description('write the rows of a file to a topic, which is created, compacted, if it is missing')
    .argument('<topic>')
    .argument('<file>', 'JSON Lines, a JSON array, CSV or TSV, gzipped or not; - is standard input')
    .option('--key <field>', 'store each row whole under this field (default: rows are {"key":…,"value":…})')
    .option('--partitions <n>', "for a new topic (default: the broker's)", wholeNumber(1))
    .option('--replication-factor <n>', "for a new topic (default: the broker's)", wholeNumber(1))
    .addOption(new Option('--compression <codec>', 'of the written batches').choices(COMPRESSIONS).default('none'))
    .action(action(async () => (await import('./commands/load.js')).load))

  program
    .command('set')
    .description("write a key's value")
    .arguments('<topic> <key> <value>')
    .action(action(async () => (await import('./commands/one-key.js')).set))

  program
    .command('get')
    .description("print a key's value; exit with 1 if it has none")
    .arguments('<topic> <key>')
    .action(action(async () => (await import('./commands/one-key.js')).get))

  program
    .command('delete')
    .description('delete a key, by writing a tombstone')
    .arguments('<topic> <key>')
    .action(action(async () => (await import('./commands/one-key.js')).remove))

  program
    .command('restore')
    .description("rebuild a topic's table, and print a line for each live key")
    .argument('<topic>')
    .option('--store <dir|redis-url>', 'keep the table in this LMDB folder or Redis, and resume from there')
    .option('--prefix <prefix>', 'of the keys in Redis (default: the topic and a colon)')
    .option('--follow', 'go on to print changes or, with --store, just keep the store up to date')
    .addOption(new Option('--count', 'print only the number of live keys').conflicts('follow'))
    .action(action(async () => (await import('./commands/restore.js')).restore))

  program
    .command('tail')
    .description('print the records of a topic as they are in its log')
    .argument('<topic>')
    .addOption(new Option('--from-beginning', 'start at the oldest record').conflicts('last'))
    .option(
      '--last <n>',
      "start n offsets before each partition's end (default: 10, or 0 with --follow)",
      wholeNumber(0),
    )
    .option('--follow', 'wait for new records')
    .option('--uncommitted', 'also print the records of open and aborted transactions')
    .action(action(async () => (await import('./commands/tail.js')).tail))

  program
    .command('compact')
    .description('clean a topic now; on Apache Kafka, say what its cleaner is waiting for')
    .argument('<topic>')
    .action(action(async () => (await import('./commands/compact.js')).compact))
}

function addTopicCommands(topics: Command): void {
  const policy = new Option('--policy <policy>', 'short for --config cleanup.policy=…').choices([
    'compact',
    'delete',
    'compact,delete',
    'delete,compact',
  ])
  const implementations = () => import('./commands/topics.js')
  topics
    .command('create')
    .description('create a topic; it needs a cleanup policy')
    .argument('<topic>')
    .addOption(policy)
    .option('--partitions <n>', "default: the broker's", wholeNumber(1))
    .option('--replication-factor <n>', "default: the broker's", wholeNumber(1))
    .option('--config <name=value>', 'a topic setting; may be repeated', settings)
    .option('--if-not-exists', 'accept a topic that exists, as it is')
    .action(action(async () => (await implementations()).create))
  topics
    .command('list')
    .description('print the names of the topics')
    .option('--internal', "also the brokers' own")
    .action(action(async () => (await implementations()).list))
  topics
    .command('describe')
    .description('print settings, partitions and offsets')
    .argument('[topic]', 'default: every topic')
    .option('--all', 'also the settings that are at their defaults')
    .action(action(async () => (await implementations()).describe))
  topics
    .command('alter')
    .description("change a topic's settings or add partitions")
    .argument('<topic>')
    .addOption(policy)
    .option('--config <name=value>', 'a topic setting; may be repeated', settings)
    .option('--delete-config <name>', 'take a setting back to its default; may be repeated', repeated)
    .option('--partitions <n>', 'the new, higher partition count', wholeNumber(1))
    .option('--force', 'add partitions even though that moves keys')
    .action(action(async () => (await implementations()).alter))
  topics
    .command('delete')
    .description('delete a topic and all its records')
    .argument('<topic>')
    .action(action(async () => (await implementations()).remove))
}
