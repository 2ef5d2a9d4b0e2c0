function* iterateAncestors(path: string): Generator<string> {
  for (let end = path.lastIndexOf('/'); end > 0; end = path.lastIndexOf('/', end - 1)) yield path.slice(0, end);
}

/** A table of locked workspaces. The time of an overlap test is independent of the number of locks. */
interface WorkspaceLockTable {
  /** Adds a lock. If `workspace` is already locked, its first holder is kept. */
  acquire(workspace: string, holder: string): void;
  /** The holder of `workspace`, of one of its ancestors or of one of its descendants. */
  findHolder(workspace: string): string | undefined;
}

export function createWorkspaceLockTable(): WorkspaceLockTable {
  const holderByWorkspace = new Map<string, string>();
  const holderByAncestor = new Map<string, string>();
  return {
    acquire(workspace: string, holder: string): void {
      if (!holderByWorkspace.has(workspace)) holderByWorkspace.set(workspace, holder);
      for (const ancestor of iterateAncestors(workspace)) {
        if (!holderByAncestor.has(ancestor)) holderByAncestor.set(ancestor, holder);
      }
    },
    findHolder(workspace: string): string | undefined {
      for (const ancestor of iterateAncestors(workspace)) {
        if (holderByWorkspace.has(ancestor)) return holderByWorkspace.get(ancestor);
      }
      return holderByWorkspace.get(workspace) ?? holderByAncestor.get(workspace);
    },
  };
}
