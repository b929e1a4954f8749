/** One line of what `check` prints. */
export type Finding = readonly [level: 'ok' | 'warning' | 'failed', text: string];
