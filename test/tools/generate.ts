import { writeFileSync } from 'node:fs';
import { compileThrift } from '../systems/thrift-compiler.js';
import { generatedFiles } from './generated-files.js';

for (const [path, content] of Object.entries(await generatedFiles())) writeFileSync(path, content);
await compileThrift('thrift/generated');
