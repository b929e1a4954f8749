import type { Calls, MostRead, Status } from '../api.js';
import { setUpAdvice, showAdvice } from './advice.js';
import { showCalls } from './calls.js';
import { ask, useToken } from './client.js';
import { byId, input, messageOf, onSubmit, showNotice } from './dom.js';
import { setUpFlush } from './flush.js';
import { showCaches, showStatus } from './overview.js';
import { setUpLookup, showMostRead, updateLookup } from './tables.js';

const REFRESH_MS = 2000;

let updatedAt: Date | undefined;

async function refresh(): Promise<void> {
  const content = byId('content');
  try {
    const [status, calls, caches, mostRead] = await Promise.all([
      ask<Status>('v1/status'),
      ask<Calls>('v1/calls'),
      ask<Record<string, number>>('v1/stats'),
      ask<MostRead>('v1/tables?limit=8'),
    ]);
    if (content.hidden) showAdvice();
    content.hidden = false;
    showStatus(status, calls);
    showCalls(calls);
    showCaches(caches);
    showMostRead(mostRead);
    updateLookup();
    updatedAt = new Date();
    content.classList.remove('outdated');
    showNotice('problem', false);
  } catch (error) {
    const since = updatedAt
      ? ` The figures below are old: they are from ${updatedAt.toLocaleTimeString()}.`
      : '';
    content.classList.add('outdated');
    showNotice('problem', messageOf(error) + since);
  }
}

async function keepFresh(): Promise<void> {
  if (!document.hidden) await refresh();
  setTimeout(() => void keepFresh(), REFRESH_MS);
}

onSubmit('token-form', () => {
  useToken(input('token').value.trim());
  input('token').value = '';
  void refresh();
});
setUpLookup();
setUpFlush();
setUpAdvice();
void keepFresh();
