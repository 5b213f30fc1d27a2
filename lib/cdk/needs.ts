// Who may do what. test/template fails when one of these is missing, and lists those that its story never uses.
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Needs } from './access';
import type { Resources } from './resources';

const SEND = ['SendMessage'];
const DEPTH = ['GetQueueAttributes'];
const CONSUME = ['ReceiveMessage', 'DeleteMessage', 'ChangeMessageVisibility'];

/** Parked messages, with the bodies that are too large for their records. */
const PARKING = ['parked', 'payload'] as const;
/** Stored timers, and their index. */
const TIMERS = ['timer', 'due'] as const;
/** The packing notice, and the progress of packs. */
const PACKS = ['packing', 'pack'] as const;
/** What a lane's owner keeps about a key, besides its state. */
const OWNING = ['release', 'note'] as const;

export const sender = ({ entry, events }: Resources): Needs => ({
  table: { GetItem: ['deployment', 'packing', 'result'], Query: ['mailbox'] },
  queues: [[SEND, [entry]]],
  topics: [events],
});

/** A client reads the deployment when it connects. */
export const stateReader = (): Needs => ({ table: { GetItem: ['deployment', 'state'] } });

/** A node sends to its own lanes to end a long poll. */
export const node = ({ entry, control, events }: Resources, endpoint?: string): Needs => ({
  table: {
    GetItem: ['deployment', 'packing', 'table', 'state', 'result', 'rejected', ...OWNING, ...PARKING],
    Query: ['parked', 'ids', 'note', 'mailbox'],
    PutItem: ['state', 'ids', 'result', 'rejected', ...OWNING, ...PARKING],
    DeleteItem: ['ids', ...PARKING],
  },
  queues: [[SEND, [entry]]],
  lanes: { actions: [...CONSUME, ...SEND], endpoint },
  topics: [control, events],
});

export const shifts = (crew: string): Needs => ({ table: { GetItem: ['seat'], PutItem: ['seat'] }, crew });

/** On top of a node's and its shifts'. A node in a container never sleeps, so it reads no request to wake. */
export const lambdaNode = (): Needs => ({ table: { GetItem: ['wake'] } });

export const reader = ({ entry }: Resources): Needs => ({
  table: { GetItem: 'all', Query: 'all', Scan: 'all', PutItem: ['watch'] },
  queues: [[DEPTH, [entry]]],
  lanes: { actions: DEPTH },
});

/** On top of a reader's. It sends barriers through the entry queue, and asks the leader to park a key that backs off. */
export const eraser = ({ entry, control, events }: Resources): Needs => ({
  table: {
    PutItem: ['request', 'audit', 'state', 'ids', 'result', 'rejected', 'note', 'timer', ...PARKING],
    DeleteItem: ['request', 'result', 'rejected', 'due', ...PARKING],
  },
  queues: [[SEND, [entry]]],
  topics: [control, events],
});

/** On top of an eraser's and a sender's. */
export const operator = ({ retry }: Resources): Needs => ({
  table: { PutItem: ['redirects'] },
  queues: [[SEND, [retry]]],
});

/**
 * The leader also drains lanes that have no node, as a node with no handlers would. And it reads the bookkeeping of keys
 * that have a stray or have been parked for a day, and sends the outboxes that their nodes have left.
 */
export const router = ({ entry, inboxes, externalQueues, control, events }: Resources): Needs => ({
  table: {
    GetItem: ['deployment', 'table', 'lease', 'rules', 'watch', 'result', 'timer', ...PACKS, ...OWNING, ...PARKING],
    Query: ['request', 'functions', 'wake', 'parked', 'note', 'due', 'state', 'ids', 'mailbox'],
    PutItem: [
      'table',
      'lease',
      'rules',
      'snapshot',
      'wake',
      'result',
      'rejected',
      ...PACKS,
      ...OWNING,
      ...PARKING,
      ...TIMERS,
    ],
    DeleteItem: ['request', 'wake', ...PARKING, ...TIMERS],
  },
  queues: [
    [[...CONSUME, ...SEND, ...DEPTH], [entry]],
    [['ReceiveMessage', 'DeleteMessage'], inboxes],
    [SEND, externalQueues],
  ],
  lanes: { actions: [...CONSUME, ...SEND, ...DEPTH] },
  topics: [control, events],
});

/** What routers may do to the entry queue's mapping. */
export const SWITCH_MAPPING = ['lambda:GetEventSourceMapping', 'lambda:UpdateEventSourceMapping'];

/** Lambda polls a mapped queue with its function's role, and asks for the queue's attributes. */
export const forwarder = ({ entry, externalQueues, control }: Resources): Needs => ({
  table: {
    GetItem: ['table', 'rules', 'lease', 'result', 'timer', 'pack', ...PARKING],
    Query: ['note', 'mailbox'],
    PutItem: ['wake', 'result', 'note', 'pack', ...PARKING, ...TIMERS],
    DeleteItem: [...PARKING, ...TIMERS],
  },
  queues: [
    [[...CONSUME, ...DEPTH], [entry]],
    [SEND, externalQueues],
  ],
  lanes: { actions: SEND },
  topics: [control],
});

export const redrive = ({ entry, retry }: Resources): Needs => ({
  table: { GetItem: ['table', 'redirects', 'parked'], Query: ['parked'], PutItem: ['parked'] },
  queues: [
    [[...CONSUME, ...DEPTH], [retry]],
    [SEND, [entry]],
  ],
});

export const source = ({ entry }: Resources, queue: IQueue): Needs => ({
  queues: [
    [[...CONSUME, ...DEPTH], [queue]],
    [SEND, [entry]],
  ],
});

/** The deploy hook has these only where the config is wide enough to need them. */
export const WARM_TABLE = ['dynamodb:DescribeTable', 'dynamodb:UpdateTable'];

export const hook = (deletesLanes: boolean, routers: IFunction): Needs => ({
  table: {
    GetItem: ['seat', 'deployment'],
    Query: ['seat', 'functions'],
    PutItem: ['seat', 'functions', 'deployment', 'request', 'wake'],
    DeleteItem: ['functions'],
  },
  functions: [['PutFunctionConcurrency', 'DeleteFunctionConcurrency'], routers],
  ...(deletesLanes && { lanes: { actions: ['DeleteQueue'] } }),
});
