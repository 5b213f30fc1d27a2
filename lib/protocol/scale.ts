import * as z from 'zod/mini';
import { flag, Format, type Shape } from './format';

// What runs, and what sleeps. docs/architecture.md explains the states under "Sleeping and scaling".

const functionSeatsSchema = z.object({
  /** These three are the fields of a `SeatGroup`. */
  crew: z.string(),
  name: z.string(),
  endpoint: z.optional(z.string()),
  functionName: z.string(),
  /** The most seats that are ever filled. */
  seats: z.number(),
  /** How many of them are filled even while there is no work. */
  fixedSeats: z.number(),
});

/** A Lambda function that runs the routers, or nodes of one endpoint. The deploy hook stores one item for each. */
export type FunctionSeats = Shape<typeof functionSeatsSchema>;
export const FUNCTION_SEATS = new Format<FunctionSeats>({ name: "a function's seats", schema: functionSeatsSchema });

const scaledGroupSchema = z.extend(functionSeatsSchema, {
  /** Seats 1 to this number should be filled now. */
  wanted: z.number(),
  /** What its nodes said when they were last heard, so that a move can be checked without waking them. */
  types: z.optional(z.array(z.string())),
  aggregate: z.optional(z.string()),
});

export type ScaledGroup = Shape<typeof scaledGroupSchema>;

const restSchema = z.object({
  /** A drowsy endpoint's nodes take a last look at their lanes. An endpoint that is asleep has no nodes. */
  state: z.enum(['drowsy', 'asleep']),
  /** The table version that made it drowsy, which tells one rest from the next. */
  sinceVersion: z.number(),
  /** When it reached its state, by the leader's wall clock. */
  at: z.number(),
  /** It is paused, so a command does not wake it. */
  paused: flag,
  /** Its commands wait out an outage in their lanes, and it wakes at this time to try them again. */
  wakeAt: z.optional(z.number()),
});

/** An endpoint that is not awake. Whoever sends to its lanes must wake it. */
export type Rest = Shape<typeof restSchema>;

export const scaleSchema = z.object({
  /**
   * - `asleep`: no router runs, and Lambda's mapping forwards.
   * - `light`: one router leads, and the mapping forwards.
   * - `steady`: the leader has its standbys, and forwards alone.
   * - `overloaded`: the same, but the mapping forwards too.
   */
  mode: z.enum(['asleep', 'light', 'steady', 'overloaded']),
  groups: z.array(scaledGroupSchema),
  /** By endpoint. */
  resting: z.record(z.string(), restSchema),
  /** The endpoints that have slept through part of an outage that is not over. */
  napping: z.array(z.string()),
});

/** The leader's decisions on what runs in Lambda. They are part of the routing table. */
export type Scale = Shape<typeof scaleSchema>;
export type Mode = Scale['mode'];

/** Says that an endpoint, or the routers, must run. It has no fields: the item's being there is the request. */
export const WAKE_UP = new Format<object>({ name: 'a request to wake', schema: z.object({}) });

/** What a request to wake names in place of an endpoint, when only a router is needed. No endpoint can be called so. */
export const ROUTERS = '*';
