import { AuthenticationError } from '../../identity/authentication-error.js';

/** RFC 2831's bound on a response, which is the longest message. */
const MAX_BYTES = 4096;
const DIRECTIVE = /[\s,]*([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s",]+))\s*(?:,[\s,]*|$)/sy;

/** The `name=value` pairs of a DIGEST-MD5 message. Values have one character for each byte. */
export class Directives {
  readonly #values = new Map<string, string>();

  constructor(message: Buffer) {
    if (message.length > MAX_BYTES) throw malformed(`is over ${MAX_BYTES} bytes`);
    const text = message.toString('latin1');
    for (DIRECTIVE.lastIndex = 0; DIRECTIVE.lastIndex < text.length;) {
      const match = DIRECTIVE.exec(text);
      if (!match) throw malformed('is not a list of names and values');
      const name = match[1].toLowerCase();
      if (this.#values.has(name)) throw malformed('repeats a name');
      this.#values.set(name, match[3] ?? match[2].replace(/\\(.)/gs, '$1'));
    }
  }

  optional(name: string): string | undefined {
    return this.#values.get(name);
  }

  required(name: string): string {
    const value = this.#values.get(name);
    if (value === undefined) throw malformed(`has no ${name}`);
    return value;
  }

  /** The words of a value such as `"auth,auth-conf"`. */
  list(name: string): string[] | undefined {
    return this.#values.get(name)?.split(/\s*,\s*/);
  }
}

export function quote(value: string): string {
  return `"${value.replace(/["\\]/g, '\\$&')}"`;
}

function malformed(fault: string): AuthenticationError {
  return new AuthenticationError(`the DIGEST-MD5 message ${fault}`);
}
