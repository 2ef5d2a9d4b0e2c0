import { reportFailure } from './exit-codes.ts';
import { runForegroundService } from './local/serve.ts';

// Ignores write errors such as EPIPE: a reader such as `head` may close the pipe early.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

try {
  if (process.argv.length > 2) {
    const { createProgram } = await import('./program.ts');
    await createProgram().parseAsync();
  } else {
    await runForegroundService('coordinator');
  }
} catch (error) {
  process.exitCode = reportFailure(error);
}
