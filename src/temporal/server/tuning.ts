const DYNAMIC_CONFIG = {
  // One process serves each queue, so further partitions only add forwarding.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  'system.enableActivityEagerExecution': true,
  'system.enableEagerWorkflowStart': true,
  'frontend.enableServerVersionCheck': false,
  // The development server would otherwise reload its search attributes on every call.
  'system.forceSearchAttributesCacheRefreshOnRead': false,
  // A mission stays open all day but is busy for minutes. A run evicted from the cache is reloaded from SQLite.
  'history.hostLevelCacheMaxSize': 1024,
  // This cache is for replication between clusters, which is not used.
  'history.xdcCacheMaxSizeBytes': 65_536,
  // Each of these pools has 512 workers by default, all waiting for SQLite's one connection.
  'history.transferProcessorSchedulerWorkerCount': 16,
  'history.timerProcessorSchedulerWorkerCount': 16,
  'history.visibilityProcessorSchedulerWorkerCount': 4,
  'history.memoryTimerProcessorSchedulerWorkerCount': 4,
};

// A power failure can lose Temporal's last commits. No xmesh data is lost: the blotter syncs each of its own commits,
// and each start replaces every active run from the blotter.
const SQLITE_PRAGMAS = { journal_mode: 'WAL', synchronous: 'NORMAL' };

const toRepeatedFlags = (flag: string, values: object) =>
  Object.entries(values).flatMap(([name, value]) => [flag, `${name}=${value}`]);

export const TUNING_FLAGS = [
  ...toRepeatedFlags('--sqlite-pragma', SQLITE_PRAGMAS),
  ...toRepeatedFlags('--dynamic-config-value', DYNAMIC_CONFIG),
];

// GOMEMLIMIT is a soft limit: Go collects garbage more often near it, and exceeding it causes no failure.
// All the server's work waits on one SQLite connection, so more than one thread only adds spinning.
export const GO_RUNTIME_ENV = { GOMEMLIMIT: '128MiB', GOMAXPROCS: '1' };
