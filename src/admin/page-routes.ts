import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';

const BUILT = new URL('../../dist/', import.meta.url);
const SCRIPTS = [
  'main',
  'dom',
  'client',
  'chart',
  'overview',
  'calls',
  'tables',
  'flush',
  'advice',
];
const SHARED = [
  'advice/text.js',
  'admin/flush-scope.js',
  'hive/partition-names.js',
  'runtime/errors.js',
];

/** The URLs mirror the build's folders, so that the scripts' relative imports hold. */
const FILES: readonly (readonly [url: string, file: string, type: string])[] = [
  ['/', 'admin/page/index.html', 'text/html'],
  ['/static/admin/page/style.css', 'admin/page/style.css', 'text/css'],
  ...[...SCRIPTS.map((name) => `admin/page/${name}.js`), ...SHARED].map(
    (file) => [`/static/${file}`, file, 'text/javascript'] as const,
  ),
];

const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

export function addPageRoutes(admin: FastifyInstance): void {
  for (const [url, file, type] of FILES) {
    admin.get(url, { schema: { hide: true }, config: { open: true } }, async (_, reply) => {
      const content = await readFile(new URL(file, BUILT));
      return reply
        .type(`${type}; charset=utf-8`)
        .header('content-security-policy', POLICY)
        .send(content);
    });
  }
}
