import { truncateMiddle } from '../../common/text/truncate.ts';
import { CONFIG_FILE_NAME } from '../../domain/mission/repository-config.ts';
import type { ConfigSettings } from './config-keys.ts';

// An agent in the checkout can edit `xmesh.toml`. So a key applies only as approved, unless one of these lists has it.

/** These apply as the file has them. */
const IMMEDIATE_KEYS: readonly string[] = ['setup', 'build', 'check_timeout', 'env'];
/** An entry of these applies once the file has it, and an approved one stays until its removal is approved. */
const ADDITIVE_KEYS: readonly string[] = ['checks', 'protect', 'test_paths'];

const MAX_LISTED_LENGTH = 400;

export type SettingChange = { key: string; added: string[]; removed: string[] };
type Settings = Readonly<Record<string, unknown>>;

/** The part of `settings` that an approval records. */
export const selectApprovableSettings = (settings: Settings): Settings =>
  Object.fromEntries(Object.entries(settings).filter(([key]) => !IMMEDIATE_KEYS.includes(key)));

/** A value as lines that can be compared: a list's entries, a table's assignments, or the scalar. */
function listEntries(value: unknown): string[] {
  if (value === undefined) return [];
  if (Array.isArray(value)) return value.map((entry) => (typeof entry === 'string' ? entry : JSON.stringify(entry)));
  if (typeof value !== 'object' || value === null) return [String(value)];
  return Object.entries(value).map(([key, entry]) => `${key} = ${JSON.stringify(entry)}`);
}

/** The settings that apply, given the `current` ones of the file and those last `approved`. */
export function resolveSettings(current: ConfigSettings, approved: Settings): ConfigSettings {
  const immediateEntries = Object.entries(current).filter(([key]) => IMMEDIATE_KEYS.includes(key));
  const additiveEntries = ADDITIVE_KEYS.map((key) => [
    key,
    [...new Set([...listEntries(approved[key]), ...listEntries((current as Settings)[key])])],
  ]);
  return { ...approved, ...Object.fromEntries([...immediateEntries, ...additiveEntries]) };
}

/** What approving the `current` settings would change. */
export function listSettingChanges(current: Settings, approved: Settings): SettingChange[] {
  return Object.keys(selectApprovableSettings({ ...current, ...approved })).flatMap((key) => {
    const currentEntries = listEntries(current[key]);
    const approvedEntries = listEntries(approved[key]);
    const added = currentEntries.filter((entry) => !approvedEntries.includes(entry));
    const removed = approvedEntries.filter((entry) => !currentEntries.includes(entry));
    return added.length + removed.length > 0 ? { key, added, removed } : [];
  });
}

/** One warning that says what applies of each change, or none if `changes` is empty. */
export function listTrustWarnings(changes: readonly SettingChange[]): string[] {
  if (changes.length === 0) return [];
  const describeEntries = (key: string, verb: string, entries: string[], effect: string) => {
    const list = truncateMiddle(entries.map((entry) => JSON.stringify(entry)).join(', '), MAX_LISTED_LENGTH);
    return entries.length > 0 ? [`${key} ${verb} ${list} (${effect})`] : [];
  };
  const differences = changes.flatMap(({ key, added, removed }) => [
    ...describeEntries(key, 'adds', added, ADDITIVE_KEYS.includes(key) ? 'applied' : 'not applied'),
    ...describeEntries(key, 'drops', removed, 'still applied'),
  ]);
  return [
    `${CONFIG_FILE_NAME} differs from what an operator approved: ${differences.join('; ')}. To approve it: xmesh trust`,
  ];
}
