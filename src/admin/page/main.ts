import type { MostRead, Status } from '../api.js';
import { setUpAdvice, showAdvice } from './advice.js';
import { ask, useToken } from './client.js';
import { byId, input, messageOf, onSubmit } from './dom.js';
import { setUpFlush } from './flush.js';
import { showCaches, showStatus } from './overview.js';
import { setUpLookup, showMostRead } from './tables.js';

const REFRESH_MS = 2000;

async function refresh(): Promise<void> {
  try {
    showStatus(await ask<Status>('v1/status'));
    showCaches(await ask<Record<string, number>>('v1/stats'));
    showMostRead(await ask<MostRead>('v1/tables?limit=8'));
    if (byId('content').hidden) showAdvice();
    byId('content').hidden = false;
    byId('problem').hidden = true;
  } catch (error) {
    const message = messageOf(error);
    // Setting the same text again would have a screen reader repeat it.
    if (byId('problem').textContent !== message) byId('problem').textContent = message;
    byId('problem').hidden = false;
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
