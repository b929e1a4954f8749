import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/** The folders of src/ that each one may import, besides runtime/. A folder names only earlier ones. */
const MAY_IMPORT = {
  runtime: '',
  wire: '',
  cache: '',
  hive: 'wire',
  identity: 'wire',
  config: 'hive identity',
  transport: 'wire identity',
  upstream: 'wire hive identity transport',
  changes: 'wire cache hive identity upstream',
  advice: 'wire hive identity changes',
  write: 'wire cache hive identity transport upstream changes advice',
  read: 'wire cache hive identity config transport upstream changes advice write',
  metrics: 'cache hive config transport upstream changes write read',
  admin: 'cache hive identity config transport upstream changes advice write read metrics',
  app: 'wire cache hive identity config transport upstream changes advice write read metrics admin',
  cli: 'hive identity config transport upstream changes advice read metrics admin app',
};
const KNOW_NO_SOCKETS = ['wire', 'cache', 'hive'];

function importRule([folder, allowed]) {
  const forbidden = Object.keys(MAY_IMPORT).filter(
    (other) => other !== folder && other !== 'runtime' && !allowed.split(' ').includes(other),
  );
  const patterns = [
    {
      regex: `^(\\.\\./)+(${forbidden.join('|')})/`,
      message: `${folder}/ may not import that folder: see MAY_IMPORT in eslint.config.js.`,
    },
    ...(KNOW_NO_SOCKETS.includes(folder) ? [{ regex: '^(node:(net|tls)|pino)$' }] : []),
  ];
  return {
    files: [`src/${folder}/**`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'thrift/generated'] },
  js.configs.recommended,
  ts.configs.recommendedTypeChecked,
  {
    languageOptions: {
      parserOptions: { projectService: { allowDefaultProject: ['*.config.js', '*.config.ts'] } },
    },
  },
  {
    files: ['src/**'],
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  ...Object.entries(MAY_IMPORT).map(importRule),
  { files: ['*.config.js'], extends: [ts.configs.disableTypeChecked] },
  {
    // Tests look into decoded Thrift structs and JSON, which have no static types.
    files: ['test/**', 'bench/**'],
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      '@typescript-eslint/no-unsafe-argument': 'off',
      '@typescript-eslint/no-unsafe-assignment': 'off',
      '@typescript-eslint/no-unsafe-call': 'off',
      '@typescript-eslint/no-unsafe-member-access': 'off',
      '@typescript-eslint/no-unsafe-return': 'off',
    },
  },
);
