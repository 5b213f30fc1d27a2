import * as cost from './cost';
import * as crowd from './crowd';
import * as emulator from './emulator';
import * as witness from './failover-node';
import * as helpers from './helpers';
import * as manyNodes from './many-nodes';
import * as memory from './memory';
import * as races from './model-races';
import * as packing from './packing';
import * as player from './player';
import * as requests from './requests';
import * as state from './state';
import * as surge from './surge';
import * as synth from './synth';
import * as terminator from './terminator';
import * as timers from './timers';
import { delaysBeside } from '../../faults/waiting-keys';

export const jobs = {
  delaysBeside,
  ...cost,
  ...crowd,
  ...emulator,
  ...witness,
  ...helpers,
  ...manyNodes,
  ...memory,
  ...races,
  ...packing,
  ...player,
  ...requests,
  ...state,
  ...surge,
  ...synth,
  ...terminator,
  ...timers,
};
