import type { Activity } from '../domain/mission/activity.ts';

/** A shell command that xmesh runs on a tree. */
export type ObservedCommand = Pick<Activity, 'phase' | 'command'>;

/** Identifies the whole output of a command, which is stored outside the blotter. */
export interface OutputLogReference {
  /** The SHA-256 of the stored bytes. */
  hash: string;
  byteCount: number;
  isTruncated: boolean;
}

/** Receives the output of one command. */
interface CommandOutputSink {
  /** `line` is redacted, and has no colour codes and no line terminator. */
  addLine(line: string): void;
  /** Called once, after the command has exited. Never rejects. Returns null if nothing was stored. */
  close(): Promise<OutputLogReference | null>;
}

/** Called as each command starts. */
export type CommandObserver = (command: ObservedCommand) => CommandOutputSink;
