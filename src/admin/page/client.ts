const TOKEN_KEY = 'hms-cache-token';
const TIMEOUT_MS = { read: 5000, flush: 30_000 };

/** Remembers the token, for this browser tab only. */
export function useToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** A GET, or a POST if there is a body. Paths are relative, so the page works under any prefix. */
export async function ask<Answer>(path: string, body?: object): Promise<Answer> {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token && /[^\x21-\x7e]/.test(token)) throw new Error('The token is wrong.');
  const response = await fetch(path, {
    method: body ? 'POST' : 'GET',
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(body ? TIMEOUT_MS.flush : TIMEOUT_MS.read),
  }).catch(() => {
    throw new Error('The proxy does not answer.');
  });
  if (response.status === 401) {
    throw new Error(
      token ? 'The token is wrong.' : 'This proxy has an admin token. Enter it above.',
    );
  }
  const answer = (await response.json().catch(() => null)) as (Answer & { error?: unknown }) | null;
  if (response.ok && answer) return answer;
  throw new Error(
    typeof answer?.error === 'string'
      ? answer.error
      : `The proxy does not answer: something on the way to it gave status ${response.status}.`,
  );
}
