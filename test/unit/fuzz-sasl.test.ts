import { PassThrough } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AuthenticationError } from '../../src/identity/authentication-error.js';
import { Seal } from '../../src/identity/tokens/seal.js';
import { decodeToken, encodeToken, readIdentifier } from '../../src/identity/tokens/token.js';
import { Directives, quote } from '../../src/transport/sasl/digest-directives.js';
import { DigestLayer } from '../../src/transport/sasl/digest-layer.js';
import { challengeClient, logInWithToken } from '../../src/transport/sasl/digest-md5.js';
import { FrameReader } from '../../src/transport/sasl/frame-reader.js';
import { Handshake, HandshakeCutOff, Status } from '../../src/transport/sasl/handshake.js';
import { PROTECTIONS } from '../../src/transport/sasl/security-layer.js';
import { WireError } from '../../src/wire/protocol.js';
import { damage, damaged, RUNS } from '../support/fuzzing.js';

const bytes = (maxLength: number) =>
  fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const TOKEN = {
  identifier: Buffer.from('\0\x05alice\x05trino\0\x01\x02\x03\x04'),
  password: Buffer.from('password'),
  labels: Buffer.of(0, 0),
};

/** Undefined if it throws an error of that kind. Any other error fails the test. */
function unless<Value>(kind: new (...args: any[]) => Error, work: () => Value) {
  try {
    return work();
  } catch (error) {
    expect(error).toBeInstanceOf(kind);
    return undefined;
  }
}

test('any token is read back as it was written', () => {
  const tokens = fc.record({ identifier: bytes(300), password: bytes(300), labels: bytes(9) });
  fc.assert(
    fc.property(tokens, (token) => void expect(decodeToken(encodeToken(token))).toEqual(token)),
    RUNS,
  );
});

test('any bytes are a token or are refused, and are never read past their end', () => {
  const inputs = fc.oneof(
    bytes(40),
    damage.map((edits) => damaged(TOKEN.identifier, edits)),
  );
  const property = fc.property(inputs, (input) => {
    unless(AuthenticationError, () => decodeToken(input.toString('base64url')));
    const end = unless(AuthenticationError, () => readIdentifier(input).end);
    expect(end ?? 0).toBeLessThanOrEqual(input.length);
  });
  fc.assert(property, RUNS);
});

test('a sealed identifier opens only if no byte is changed, cut or added', () => {
  const seal = new Seal('secret');
  const { identifier } = seal.seal(TOKEN);
  const property = fc.property(damage, fc.nat(60), bytes(2), (edits, cut, more) => {
    const input = Buffer.concat([
      damaged(identifier, edits).subarray(0, cut % 2 ? -cut : undefined),
      more,
    ]);
    const opened = unless(AuthenticationError, () => seal.open(input));
    expect(opened?.owner).toBe(input.equals(identifier) ? 'alice' : undefined);
  });
  fc.assert(property, RUNS);
});

test('any directives are read or refused, and a quoted value comes back as it was', () => {
  const text = fc.string({ unit: fc.constantFrom(...'ab=,"\\ \n\xff'), maxLength: 20 });
  const property = fc.property(text, (input) => {
    unless(AuthenticationError, () => new Directives(Buffer.from(input, 'latin1')));
    expect(new Directives(Buffer.from(`a=${quote(input)}, b=c`, 'latin1')).required('a')).toBe(
      input,
    );
  });
  fc.assert(property, RUNS);
});

test('no bytes without the key are taken for a frame', () => {
  const property = fc.property(fc.boolean(), bytes(40), (encrypt, body) => {
    const layer = new DigestLayer(Buffer.alloc(16), 'server', encrypt, 65_536);
    const plain: Buffer[] = [];
    const events = {
      onPlain: (part: Buffer) => plain.push(part),
      onOverhead() {},
      onUnwrapped() {},
    };
    const frame = Buffer.concat([
      Buffer.of(0, 0, 0, body.length + 6),
      body,
      Buffer.of(0, 1, 0, 0, 0, 0),
    ]);
    for (const input of [frame, body])
      unless(WireError, () => new FrameReader(layer, 99, events).push(input));
    expect(plain).toEqual([]);
  });
  fc.assert(property, RUNS);
});

test('a damaged handshake ends in a clear error, and never lets in another token', async () => {
  const seal = new Seal('secret');
  const sealed = seal.seal(TOKEN);
  const property = fc.asyncProperty(fc.nat(3), damage, fc.nat(), async (victim, edits, split) => {
    const sockets = [new PassThrough(), new PassThrough()];
    const [client, server] = sockets.map((socket) => new Handshake(socket));
    let sent = 0;
    for (const [from, to] of [
      [client, sockets[1]],
      [server, sockets[0]],
    ] as const) {
      from.send = (...messages) => {
        const whole = Buffer.concat(messages);
        const message = sent++ === victim ? damaged(whole, edits) : whole;
        for (const part of [
          message.subarray(0, split % whole.length),
          message.subarray(split % whole.length),
        ])
          to.write(part);
      };
    }
    const serve = async () => {
      await server.receive(Status.START);
      await server.receive(Status.OK);
      const { token } = await challengeClient(server, PROTECTIONS, (name) => seal.open(name));
      return token.owner;
    };
    const ends = Promise.allSettled([serve(), logInWithToken(client, sealed)]);
    setImmediate(() => sockets.forEach((socket) => socket.destroy()));
    for (const end of await ends) {
      if (end.status === 'fulfilled') expect(end.value).toBe('alice');
      else if (!(end.reason instanceof HandshakeCutOff))
        expect(end.reason).toBeInstanceOf(AuthenticationError);
    }
    if (edits.length === 0) expect((await ends)[0].status).toBe('fulfilled');
  });
  await fc.assert(property, RUNS);
});
