export type Promised =
  | 'nothing is lost'
  | 'order'
  | 'one writer'
  | 'stickiness'
  | 'exact state'
  | 'one leader'
  | 'isolation'
  | 'erasure'
  | 'true answers'
  | 'on time'
  | 'progress'
  | 'valid requests'
  | 'no crash';

export interface Violation {
  readonly promise: Promised;
  readonly at: number;
  readonly detail: string;
}

export type Report = (promise: Promised, detail: string) => void;
