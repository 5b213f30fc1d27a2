import type { LiveNode } from '../../../admin';
import { counted } from '../../../text/numbers';
import { post } from '../data/calls';
import { ChangeButton, ChangeDialog } from '../parts/change';

export function PauseButton({ endpoint }: { readonly endpoint: string }) {
  const run = (reason: string) => post('pause', { endpoint, reason }).then(() => `${endpoint} is paused.`);
  const dialog = (
    <ChangeDialog title={`Pause ${endpoint}`} action="Pause" reason="required" isDestructive run={run}>
      <p>Its nodes take no more commands. Those wait in their lanes, in order, where SQS keeps them for 14 days.</p>
    </ChangeDialog>
  );
  return (
    <ChangeButton label={`Pause ${endpoint}`} dialog={dialog}>
      Pause
    </ChangeButton>
  );
}

export function ResumeButton({ endpoint }: { readonly endpoint: string }) {
  const run = (reason: string) => post('resume', { endpoint, reason }).then(() => `${endpoint} is running.`);
  const dialog = (
    <ChangeDialog title={`Resume ${endpoint}`} action="Resume" reason="optional" run={run}>
      <p>Its nodes begin on what has waited in its lanes.</p>
    </ChangeDialog>
  );
  return (
    <ChangeButton label={`Resume ${endpoint}`} dialog={dialog}>
      Resume
    </ChangeButton>
  );
}

export function DrainButton({ node: { name: node, endpoint, lanes, drained } }: { readonly node: LiveNode }) {
  const action = drained ? 'Undrain' : 'Drain';
  const run = async (reason: string) => {
    await post(drained ? 'undrain' : 'drain', { node, reason });
    return drained ? `${node} can have lanes again.` : `${node} is giving up its lanes.`;
  };
  const dialog = (
    <ChangeDialog title={`${action} ${node}`} action={action} reason={drained ? 'optional' : 'required'} run={run}>
      <p>
        {drained
          ? `The leader gives it a share of the lanes of ${endpoint} again.`
          : `It hands its ${counted(lanes.length, 'lane')} to the other nodes of ${endpoint}. Each key keeps its order.`}
      </p>
    </ChangeDialog>
  );
  return (
    <ChangeButton label={`${action} ${node}`} dialog={dialog}>
      {action}
    </ChangeButton>
  );
}
