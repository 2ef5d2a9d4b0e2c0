import type { MindBackend } from './backend.ts';
import { claudeBackend } from './backends/claude/backend.ts';
import { codexBackend } from './backends/codex/backend.ts';
import { commandBackend } from './backends/command/backend.ts';

/** All back ends, in order of preference for a role that has no setting. */
export const MIND_BACKENDS: readonly MindBackend[] = [claudeBackend, codexBackend, commandBackend];

export const findBackend = (name: string): MindBackend | undefined =>
  MIND_BACKENDS.find((backend) => backend.name === name);

/** A stored event may name a back end that is no longer registered. It gets the generic `command` back end. */
export const getBackendOrDefault = (name: string): MindBackend => findBackend(name) ?? commandBackend;
