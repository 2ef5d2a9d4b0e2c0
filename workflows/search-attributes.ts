import type { MissionState } from '../src/domain/mission/mission-state.ts';

/** The custom search attributes of a mission's run, all of type Keyword. A namespace that lacks them gets memo fields. */
export const SEARCH_ATTRIBUTE_NAMES = [
  'XmeshStage',
  'XmeshOutcome',
  'XmeshRuling',
  'XmeshWorkspace',
  'XmeshParent',
] as const;

export type MissionAttributes = Partial<Record<(typeof SEARCH_ATTRIBUTE_NAMES)[number], string>>;

/** Returns the attributes that change during a run. */
export function toStateAttributes({ stage, outcome, ruling }: MissionState): MissionAttributes {
  return {
    XmeshStage: stage,
    ...(outcome && { XmeshOutcome: outcome }),
    ...(ruling && { XmeshRuling: `${ruling.verdict} by ${ruling.by}` }),
  };
}

export const toSearchAttributeKey = (name: string) => ({ name, type: 'KEYWORD' as const });

export const toSearchAttributePairs = (attributes: MissionAttributes) =>
  Object.entries(attributes).map(([name, value]) => ({ key: toSearchAttributeKey(name), value }));
