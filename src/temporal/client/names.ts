/** The names of a team's task queues and workflows. Each contains the team's id, so teams can share a namespace. */
export interface TemporalNames {
  /** The task queue of the workflows. */
  queue: string;
  /** Returns the task queue of a host's activities. */
  getHostQueue(hostId: string): string;
  formatWorkflowId(name: string): string;
  /** Returns the name that `workflowId` was made from. */
  parseWorkflowId(workflowId: string): string;
}

export function createTemporalNames(team: string, coordinatorHostId: string): TemporalNames {
  const queue = `xmesh-${team}`;
  return {
    queue,
    // The coordinator's activities use the workflows' queue, which eager execution requires.
    getHostQueue: (hostId) => (hostId === coordinatorHostId ? queue : `${queue}-${hostId}`),
    formatWorkflowId: (name) => `${name}@${team}`,
    parseWorkflowId: (workflowId) => workflowId.slice(0, workflowId.lastIndexOf('@')),
  };
}
