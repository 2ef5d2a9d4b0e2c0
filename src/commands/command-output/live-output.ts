import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Activity } from '../../domain/mission/activity.ts';

const MAX_MISSION_COUNT = 64;
/** The size of one mission's log, in characters. Each entry also counts `ENTRY_OVERHEAD`. */
const MAX_LOG_SIZE = 512 * 1024;
const ENTRY_OVERHEAD = 64;

/** `line` is null for the start of a command. */
type LogEntry = { activity: Activity; line: string | null };
/** `id` distinguishes a log from one that a restart or an eviction discarded. */
type MissionLog = { id: string; entries: LogEntry[]; droppedCount: number; size: number };
type OutputSegment = Activity & { isContinued: boolean; skippedLineCount: number; lines: string[] };

const getEntrySize = ({ line }: LogEntry): number => ENTRY_OVERHEAD + (line?.length ?? 0);

/** Drops a quarter of the log at once, so that the cost for each line is constant. */
function dropOldestEntries(log: MissionLog): void {
  let count = 0;
  for (const entry of log.entries) {
    if (log.size <= MAX_LOG_SIZE * 0.75) break;
    log.size -= getEntrySize(entry);
    count += 1;
  }
  log.entries.splice(0, count);
  log.droppedCount += count;
}

function groupByCommand(entries: LogEntry[], skippedLineCount: number): OutputSegment[] {
  const segments = new Map<Activity, OutputSegment>();
  for (const { activity, line } of entries) {
    const segment = segments.get(activity) ?? {
      ...activity,
      isContinued: line !== null,
      skippedLineCount: segments.size === 0 ? skippedLineCount : 0,
      lines: [],
    };
    segments.set(activity, segment);
    if (line !== null) segment.lines.push(line);
  }
  return [...segments.values()];
}

/** The latest output of the commands of this host's most recent missions, in memory. */
export class LiveOutput {
  private readonly logs = new LRUCache<string, MissionLog>({ max: MAX_MISSION_COUNT });

  /** Every entry of one command must have the same `activity` object. */
  append(key: string, entry: LogEntry): void {
    let log = this.logs.get(key);
    if (!log) {
      log = { id: randomBytes(4).toString('hex'), entries: [], droppedCount: 0, size: 0 };
      this.logs.set(key, log);
    }
    log.entries.push(entry);
    log.size += getEntrySize(entry);
    if (log.size > MAX_LOG_SIZE) dropOldestEntries(log);
  }

  /** Returns the output after `cursor`, which is the `cursor` of the previous result. */
  read(key: string, cursor?: string) {
    const log = this.logs.get(key);
    if (!log) return { segments: [], cursor: null };
    const [logId, position] = cursor?.split('-') ?? [];
    const startIndex = (logId === log.id ? Number(position) : 0) - log.droppedCount;
    return {
      segments: groupByCommand(log.entries.slice(Math.max(startIndex, 0)), Math.max(-startIndex, 0)),
      cursor: `${log.id}-${log.droppedCount + log.entries.length}`,
    };
  }
}
