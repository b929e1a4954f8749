import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import net from 'node:net';
import { networkInterfaces } from 'node:os';
import { formatAddress } from '../runtime/address.js';
import type { Address } from '../runtime/address.js';
import { causeOf, UsageError } from '../runtime/errors.js';
import type { Settings } from './settings.js';

export function isLoopback(ip: string): boolean {
  return ip === '::1' || (net.isIP(ip) !== 0 && /^(::ffff:)?127\./.test(ip));
}

export function isWildcard(ip: string): boolean {
  return ip === '0.0.0.0' || ip === '::';
}

async function resolve(host: string): Promise<string[]> {
  const found = await lookup(host, { all: true }).catch(() => []);
  return found.map(({ address }) => address);
}

async function reaches(target: Address, listener: Address): Promise<boolean> {
  if (target.port !== listener.port) return false;
  const [targets, [bound]] = await Promise.all([resolve(target.host), resolve(listener.host)]);
  const own = Object.values(networkInterfaces()).flatMap(
    (each) => each?.map(({ address }) => address) ?? [],
  );
  return targets.some((ip) => {
    if (isWildcard(bound)) return isLoopback(ip) || isWildcard(ip) || own.includes(ip);
    return ip === bound || (isWildcard(ip) && isLoopback(bound));
  });
}

/**
 * Throws if a metastore URI leads to this proxy, which would call itself until it ran out of
 * connections.
 */
export async function refuseOwnAddress(settings: Settings): Promise<void> {
  for (const target of settings['hive.metastore.uri']) {
    for (const key of ['thrift.listen', 'admin.listen'] as const) {
      if (!(await reaches(target, settings[key]))) continue;
      throw new UsageError(
        `hive.metastore.uri thrift://${formatAddress(target)} is this proxy's own address (${key}); ` +
          'point it at the metastore',
      );
    }
  }
}

/** Binds both ports and lets them go, so that a busy one stops the start before anything else. */
export async function requireFreePorts(settings: Settings): Promise<void> {
  const servers: net.Server[] = [];
  try {
    for (const key of ['thrift.listen', 'admin.listen'] as const) {
      const server = net.createServer((socket) => socket.destroy());
      await once(server.listen(settings[key]), 'listening').catch(
        (error: NodeJS.ErrnoException) => {
          const cause = error.code === 'EADDRINUSE' ? 'the port is in use' : causeOf(error);
          throw new UsageError(
            `cannot listen on ${formatAddress(settings[key])} (${key}): ${cause}`,
          );
        },
      );
      servers.push(server);
    }
  } finally {
    await Promise.all(servers.map((server) => once(server.close(), 'close')));
  }
}
