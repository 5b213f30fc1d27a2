import { ConsoleError, type Problem } from './problem';

const RUNNING_AT_ONCE = 4;
const KEPT = 20;

export interface JobResult {
  readonly lines: readonly string[];
  /** False if something is left for the operator to do. */
  readonly isComplete: boolean;
}

/** A change that can take minutes. It runs in the console's process, so closing the tab does not end it. */
export interface Job {
  readonly id: number;
  readonly title: string;
  /** How many things it is to work on, where that is known. */
  readonly total?: number;
  done: number;
  status: 'running' | 'finished' | 'incomplete' | 'failed';
  lines: readonly string[];
}

export class Jobs {
  private jobs: Job[] = [];
  private lastId = 0;

  constructor(private readonly problemOf: (error: unknown) => Problem) {}

  /** Oldest first. */
  list(): readonly Job[] {
    return this.jobs;
  }

  start(title: string, total: number | undefined, work: (onProgress: (done: number) => void) => Promise<JobResult>) {
    const isRunning = ({ status }: Job) => status === 'running';
    if (this.jobs.filter(isRunning).length >= RUNNING_AT_ONCE)
      throw new ConsoleError('busy', `${RUNNING_AT_ONCE} long changes are under way; wait for one to finish`);
    const job: Job = { id: ++this.lastId, title, total, done: 0, status: 'running', lines: [] };
    this.jobs = [...this.jobs.filter((old) => isRunning(old) || old.id > job.id - KEPT), job];
    work((done) => (job.done = done)).then(
      ({ lines, isComplete }) => Object.assign(job, { lines, status: isComplete ? 'finished' : 'incomplete' }),
      (error: unknown) => {
        const lines = [`It stopped part of the way: ${this.problemOf(error).message}.`, 'It is safe to run it again.'];
        Object.assign(job, { lines, status: 'failed' });
      },
    );
    return { job: job.id };
  }
}
