import { setup } from '../systems/install-all.js';

await setup();
