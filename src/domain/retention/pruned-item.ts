export const PRUNED_KINDS = ['branch', 'undo-data', 'snapshot', 'command-output', 'cache'] as const;

export type PrunedItem = { kind: (typeof PRUNED_KINDS)[number]; name: string; byteCount: number };
