// The list of commands. Each one's implementation is in commands/, and is loaded only when it runs.
import { type Command, Option } from 'commander'
import { action } from './action.js'
import { portNumber, wholeNumber } from './arguments.js'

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
}
