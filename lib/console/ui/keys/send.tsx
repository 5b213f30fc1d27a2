import { useState } from 'react';
import type { ResultOf } from '../../api';
import { post } from '../data/calls';
import { useRead } from '../data/reading';
import { Notice, UserText, type Tone } from '../parts/basics';
import { ChangeDialog } from '../parts/change';
import { BodyFields, bodyOf, Checkbox, Input, type Values } from '../parts/fields';
import { TextBlock } from '../parts/text-block';
import { namedTypes } from '../routes/types';

type Answer = ResultOf<'send'>;

const OUTCOMES: Record<Answer['status'], readonly [Tone, string]> = {
  handled: ['good', 'Handled.'],
  applied: ['good', 'Applied earlier, under the same id.'],
  rejected: ['warning', 'Rejected:'],
  parked: ['bad', 'Parked:'],
  failed: ['bad', 'The query failed:'],
  discarded: ['warning', 'Discarded by an operator.'],
  unknown: ['warning', 'No answer yet. A command is on its way all the same, so do not send it again.'],
};

export function SendDialog({ toKey }: { readonly toKey?: string }) {
  const routes = useRead('routes', {});
  const [answer, setAnswer] = useState<Answer>();
  const run = async (_: string, value: Values) => {
    setAnswer(undefined);
    const message = { type: value('type').trim(), key: toKey ?? value('key'), raw: bodyOf(value) };
    setAnswer(await post('send', { ...message, isQuery: Boolean(value('isQuery')) }));
  };
  return (
    <ChangeDialog title="Send a command" action="Send" reason="none" isWide staysOpen run={run}>
      <div className="fields">
        <Input label="Type" name="type" suggestions={routes.data ? namedTypes(routes.data) : []} required />
        <Input label="Key" name="key" defaultValue={toKey} readOnly={toKey !== undefined} required />
      </div>
      <BodyFields body="{}" rows={5} />
      <Checkbox name="isQuery">It is a query, which changes nothing</Checkbox>
      {answer && <AnswerView answer={answer} />}
    </ChangeDialog>
  );
}

function AnswerView({ answer }: { readonly answer: Answer }) {
  const [tone, outcome] = OUTCOMES[answer.status];
  const value = answer.status === 'handled' ? JSON.stringify(answer.value) : undefined;
  return (
    <>
      <Notice tone={tone}>
        <strong>{outcome}</strong> {'reason' in answer && <UserText text={answer.reason} most={1000} />}
        {'held' in answer && answer.held === true && ' The key has parked commands, which the answer does not reflect.'}
      </Notice>
      {value !== undefined && <TextBlock text={value} label="the answer" />}
    </>
  );
}
