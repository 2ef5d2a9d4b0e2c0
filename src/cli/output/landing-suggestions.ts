import type { MissionView } from '../../contract/mission-view.ts';
import type { CommandSuggestion } from './terminal.ts';

/** The commands that advance a mission from its landing state. */
export function listLandingSuggestions({ key, landing, replay }: MissionView): CommandSuggestion[] {
  switch (landing?.state) {
    case 'ready':
      return [[`xmesh land ${key}`, 'test it and commit it to your branch']];
    case 'needs-commit':
      return [[`xmesh land ${key}`, 'land it, once you have committed the edits that it depends on']];
    case 'conflict':
    case 'checks-failed':
      return replay ? [] : [[`xmesh replay ${key}`, 'try again from the current tip']];
    default:
      return [];
  }
}
