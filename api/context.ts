import type { CallerRequest } from '../src/commands/caller-request.ts';
import type { CoordinatorContext } from '../src/commands/context.ts';
import type { LandingQueue } from '../src/commands/landing/landing-queue.ts';
import type { CommandSender } from '../src/commands/pending-commands.ts';
import type { Pruner } from '../src/commands/prune/prune.ts';
import type { RouteName } from '../src/contract/routes.ts';
import type { RequestBody, RequestQuery, ResponseBody } from '../src/contract/schemas.ts';
import type { DailyTime } from '../src/domain/settlement/due-date.ts';
import type { HostStateLookup, Scheduler } from '../src/scheduler/scheduler.ts';
import type { Authenticator } from './middleware/authenticator.ts';

/** The dependencies of the route handlers. */
export interface ApiContext {
  coordinator: CoordinatorContext;
  authenticator: Authenticator;
  scheduler: Scheduler;
  landingQueue: LandingQueue;
  getHostState: HostStateLookup;
  sendCommand: CommandSender;
  /** Resolves once the standing rooms have consumed every event on the blotter. */
  waitForRoomsConsumer(): Promise<void>;
  /** Returns the reason why missions cannot run, or null if they can. */
  getHealthError(): Promise<string | null>;
  /** Returns the API's base URL. */
  getBaseUrl(): string;
  /** The URL of the embedded Temporal UI, or null for an external cluster. */
  temporalUiUrl: string | null;
  /** Returns the URL of a mission's run in that UI. */
  getRunUrl(key: string): string | null;
  prune: Pruner;
  endOfDayAt: DailyTime;
  stationDirectory: string;
}

/** The validated input of one HTTP request. */
export interface RouteCall<Name extends RouteName> {
  request: CallerRequest;
  /** The route's only path parameter. */
  id: string;
  query: RequestQuery<Name>;
  body: RequestBody<Name>;
  /** The request's passcode or session token. */
  token: string | undefined;
  /** True if the client's address is a loopback address. */
  isLocal: boolean;
  /** Aborted when the client disconnects. */
  signal: AbortSignal;
}

export type RouteHandlers = {
  [Name in RouteName]: (call: RouteCall<Name>) => ResponseBody<Name> | Promise<ResponseBody<Name>>;
};
