import type { BudgetCharge } from '../../domain/budget/budget.ts';
import type { BlotterEvent, EventBody } from '../../domain/events/events.ts';
import { computeEventHash, formatEventSigningText, sha256 } from '../../domain/events/hash-chain.ts';
import { applyEvent } from '../../domain/events/mission-reducer.ts';
import { applyRegistryEvent, type Registry } from '../../domain/events/registry.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import { isMissionActive } from '../../domain/settlement/matching.ts';
import type { DatabaseClient } from '../database/connection.ts';
import { insertRows, type ModelRow } from '../database/insert-rows.ts';
import { type ActiveStateCache, type BlotterCommit, extractCharge } from '../read/active-state-cache.ts';
import { type StoredEvent, selectEvent, selectMission } from '../read/select-rows.ts';
import { type MissionChange, updateProjections } from './projections.ts';

export type EventSigner = { nodeId: string; sign(text: string): string };
export type EvidenceStep = { n: number; at: string; text: string };

/**
 * A write transaction. `append` applies an event in memory at once, and `flush` inserts all rows at the end, so a
 * decision and its events are atomic and many decisions share one fsync.
 */
export class BlotterTransaction {
  readonly nowMs = Date.now();
  readonly now = new Date(this.nowMs).toISOString();
  readonly events: BlotterEvent[] = [];
  readonly blobs = new Map<string, Uint8Array>();
  registry: Registry;
  private readonly changes = new Map<string, MissionChange>();
  private readonly loadedMissions = new Map<string, Mission>();
  private readonly steps: (EvidenceStep & { mission: string })[] = [];
  private readonly notifiedKeys = new Set<string>();
  private readonly pendingUpserts: (() => Promise<void>)[] = [];
  private undoLog: (() => void)[] = [];

  constructor(
    readonly db: DatabaseClient,
    private readonly activeState: ActiveStateCache,
    private readonly signer: EventSigner,
    private readonly isStored: (hash: string) => boolean,
  ) {
    this.registry = activeState.registry;
  }

  get nextSeq(): number {
    return this.activeState.head.seq + this.events.length + 1;
  }

  /** Returns the mission without a query, if it is active or this transaction has already loaded it. */
  getCachedMission(key: string): Mission | undefined {
    return this.changes.get(key)?.after ?? this.activeState.active.get(key) ?? this.loadedMissions.get(key);
  }

  async findMission(key: string): Promise<Mission | undefined> {
    const mission = this.getCachedMission(key) ?? (await selectMission(this.db, key));
    if (mission && !this.getCachedMission(key)) this.loadedMissions.set(key, mission);
    return mission;
  }

  /** Lists the active missions in offer order, except those reactivated by a repeated review. */
  listActiveMissions(): Mission[] {
    const missions: Mission[] = [];
    for (const [key, mission] of this.activeState.active) {
      const changed = this.changes.get(key)?.after;
      if (!changed || isMissionActive(changed)) missions.push(changed ?? mission);
    }
    for (const [key, { after }] of this.changes)
      if (!this.activeState.active.has(key) && isMissionActive(after)) missions.push(after);
    return missions;
  }

  listCharges(account: string): BudgetCharge[] {
    const pendingCharges = this.events
      .flatMap((event) => extractCharge(event) ?? [])
      .filter((accountCharge) => accountCharge.account === account);
    return [...(this.activeState.charges.get(account) ?? []), ...pendingCharges.map(({ charge }) => charge)];
  }

  async findEvent(naturalKey: string): Promise<BlotterEvent | undefined> {
    return this.events.find((event) => event.naturalKey === naturalKey) ?? (await selectEvent(this.db, naturalKey));
  }

  async getHeartbeat(host: string): Promise<number | undefined> {
    return (await this.db.lease.findUnique({ where: { host } }))?.beat;
  }

  /** `naturalKey` has a unique index. Its default, for events that may repeat, contains the event's seq. */
  append(mission: string | null, body: EventBody, naturalKey = `${body.kind}:${this.nextSeq}`): BlotterEvent {
    const event = { seq: this.nextSeq, naturalKey, mission, at: this.now, node: this.signer.nodeId, body };
    const { registry } = this;
    if (mission === null) {
      this.registry = applyRegistryEvent(registry, event);
      this.undoLog.push(() => {
        this.registry = registry;
      });
    } else {
      const previousChange = this.changes.get(mission);
      const before = this.getCachedMission(mission);
      this.changes.set(mission, {
        before: previousChange ? previousChange.before : before,
        after: applyEvent(before, event),
      });
      this.undoLog.push(() =>
        previousChange ? this.changes.set(mission, previousChange) : this.changes.delete(mission),
      );
    }
    this.events.push(event);
    this.undoLog.push(() => this.events.pop());
    return event;
  }

  /** Stores `content` as a blob, and returns its hash. */
  storeBlob(content: string | Uint8Array, hash = sha256(content)): string {
    if (this.isStored(hash) || this.blobs.has(hash)) return hash;
    this.blobs.set(hash, typeof content === 'string' ? Buffer.from(content) : content);
    this.undoLog.push(() => this.blobs.delete(hash));
    return hash;
  }

  appendSteps(mission: string, steps: readonly EvidenceStep[]): void {
    const { length } = this.steps;
    this.undoLog.push(() => this.steps.splice(length));
    for (const step of steps) this.steps.push({ mission, ...step });
  }

  /** Queues an upsert of mutable working state, which the hash chain does not cover. */
  upsertRow<Model extends 'Answer' | 'Cursor' | 'Lease'>(model: Model, row: ModelRow<Model>, onConflict: string): void {
    this.pendingUpserts.push(() => insertRows(this.db, model, [row], onConflict));
  }

  get isEmpty(): boolean {
    return this.events.length + this.steps.length + this.blobs.size + this.pendingUpserts.length === 0;
  }

  /** Marks that the workflow of mission `key` receives this commit in an activity result, and needs no signal. */
  markWorkflowNotified(key: string): void {
    this.notifiedKeys.add(key);
  }

  /** If `work` throws, reverts its events, steps and blobs, so other work in this transaction is unaffected. */
  async runWithSavepoint<Result>(work: (transaction: BlotterTransaction) => Result | Promise<Result>): Promise<Result> {
    this.undoLog = [];
    try {
      return await work(this);
    } catch (error) {
      for (const revert of this.undoLog.reverse()) revert();
      throw error;
    }
  }

  async flush(): Promise<BlotterCommit> {
    const { db, activeState, signer } = this;
    let previousHash = activeState.head.hash;
    const events: StoredEvent[] = [];
    const rows = this.events.map((event) => {
      const unsignedRow = { ...event, kind: event.body.kind, body: JSON.stringify(event.body) };
      previousHash = computeEventHash(previousHash, unsignedRow);
      const hashAndSignature = { hash: previousHash, signature: signer.sign(formatEventSigningText(previousHash)) };
      events.push({ ...event, ...hashAndSignature });
      return { ...unsignedRow, ...hashAndSignature };
    });
    await insertRows(db, 'Event', rows);
    await updateProjections(db, [...this.changes.values()]);
    const steps = this.steps.map((step, index) => ({ id: activeState.lastStepId + index + 1, ...step }));
    await insertRows(db, 'Step', steps, 'ON CONFLICT ("mission", "n") DO NOTHING');
    const blobs = [...this.blobs].map(([hash, content]) => ({ hash, content }));
    await insertRows(db, 'Blob', blobs, 'ON CONFLICT ("hash") DO NOTHING');
    for (const upsert of this.pendingUpserts) await upsert();

    const missions = new Map([...this.changes].map(([key, { after }]) => [key, after]));
    return { events, missions, notifiedKeys: this.notifiedKeys, lastStepId: activeState.lastStepId + steps.length };
  }
}
