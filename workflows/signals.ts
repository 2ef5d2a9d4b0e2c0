import { defineSignal } from '@temporalio/workflow';
import type { SignedCommand } from '../src/domain/mission/signed-command.ts';

/** Validates or dismisses a settled mission. */
export const rulingSignal = defineSignal<[SignedCommand]>('ruling');

/** Offers a booked mission again, as a new mission with its own run. */
export const replaySignal = defineSignal<[SignedCommand]>('replay');

/** Withdraws a mission that is not yet booked. */
export const abandonSignal = defineSignal<[SignedCommand]>('abandon');

/** Makes the run load its mission's state from the blotter. It has no payload, so it needs no signature. */
export const refreshSignal = defineSignal('refresh');

export const COMMAND_SIGNALS = { ruling: rulingSignal, replay: replaySignal, abandon: abandonSignal };
