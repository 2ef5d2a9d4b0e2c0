import { join } from 'node:path';
import type { ServiceLogger } from '../common/logger.ts';
import type { Block } from '../domain/events/block-schema.ts';
import { sha256 } from '../domain/events/hash-chain.ts';
import { type Identity, openIdentity } from './blocks/identity.ts';
import { type Encoder, lexicalEncoder } from './encoding/encoder.ts';
import { RoleNode } from './nodes/role-node.ts';
import { RoomRegistry } from './rooms/room-registry.ts';

export interface Mesh {
  getNode(name: string): { identity: Identity; receive(block: Block, senderKey: string): void };
  rooms: Omit<RoomRegistry, 'close'>;
  close(): void;
}

// A lens's name may contain any character. Distinct names get distinct directories, even on a case-insensitive file
// system.
function toDirectoryName(name: string): string {
  const sanitizedName = name.replace(/[^a-z0-9._-]/g, '_').slice(0, 64);
  return sanitizedName === name ? name : `${sanitizedName}+${sha256(name).slice(0, 12)}`;
}

/** Opens the deployment's nodes, each in its own directory under `<participants>/xmesh/`. */
export function openMesh(options: { participants: string; log: ServiceLogger; encoder?: Encoder }): Mesh {
  const { participants, log, encoder = lexicalEncoder } = options;
  const getNodeDirectory = (kind: 'seat' | 'room', name: string) =>
    join(participants, 'xmesh', `${kind}-${toDirectoryName(name)}`);
  const roleNodes = new Map<string, RoleNode>();
  const rooms = new RoomRegistry({ getNodeDirectory: (name) => getNodeDirectory('room', name), encoder, log });
  const openRoleNode = (name: string) => {
    const nodeDirectory = getNodeDirectory('seat', name);
    const roleNode = new RoleNode(openIdentity(nodeDirectory, name), { nodeDirectory, encoder, log });
    roleNodes.set(name, roleNode);
    return roleNode;
  };
  return {
    getNode(name) {
      const roleNode = roleNodes.get(name) ?? openRoleNode(name);
      return { identity: roleNode.identity, receive: (block, senderKey) => roleNode.receive(block, senderKey) };
    },
    rooms,
    close() {
      for (const roleNode of roleNodes.values()) roleNode.close();
      rooms.close();
    },
  };
}
