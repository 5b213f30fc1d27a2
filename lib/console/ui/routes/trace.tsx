import { useMutation } from '@tanstack/react-query';
import type { RoutesView, Trace, TriedRoute } from '../../../admin';
import { placeRemarks } from '../../../admin/words';
import { STRICT, syntaxProblem } from '../../../text/json';
import { get, post } from '../data/calls';
import { Badge, Card, Notice, sentence, UserText } from '../parts/basics';
import { Checkbox, Editor, Form, Input, type Values } from '../parts/fields';
import { namedTypes } from './types';

const VERDICTS: Record<TriedRoute['verdict'], string> = {
  taken: 'taken',
  unmatched: 'the body does not fit',
  'not-reached': 'not reached',
};

async function trace(value: Values) {
  const [raw, key] = [value('body'), value('key')];
  const [found, keyView] = await Promise.all([
    post('trace', { raw, type: value('type').trim() || undefined, published: Boolean(value('published')) }),
    key ? get('key', { key }) : undefined,
  ]);
  return {
    found,
    places: Object.entries(keyView?.endpoints ?? {}),
    notJson: raw ? syntaxProblem(raw, STRICT) : undefined,
  };
}

export function TraceCard({ view }: { readonly view: RoutesView }) {
  const { mutate, data, error, isPending } = useMutation({ mutationFn: trace, networkMode: 'always' });
  return (
    <Card title="Where would it go?" note="Nothing is sent">
      <Form className="padded stack" onValues={mutate}>
        <Editor label="Message" name="body" rows={5} placeholder='{"type": "Deposit", "amount": 5}' />
        <div className="fields">
          <Input label="Type" name="type" placeholder="From the message" suggestions={namedTypes(view)} />
          <Input label="Key" name="key" placeholder="For its lane and node" />
        </div>
        <div className="row">
          <span className="grow">
            <Checkbox name="published">It is published as an event</Checkbox>
          </span>
          <button disabled={isPending}>Trace</button>
        </div>
        {error && <Notice tone="bad">{sentence(error.message)}</Notice>}
        {data?.notJson && (
          <Notice tone="warning">
            The message is not JSON, so it has no fields to match. At line {data.notJson.line}, column{' '}
            {data.notJson.column}: <UserText text={data.notJson.cause} />.
          </Notice>
        )}
        {data && <Verdict trace={data.found} />}
        {data?.places.map(
          ([endpoint, place]) =>
            data.found.endpoints.includes(endpoint) && (
              <p key={endpoint}>
                At {endpoint}
                {place.lane !== null && `, its key has lane ${place.lane}, on `}
                {place.lane !== null && <UserText text={place.node ?? 'no live node'} />}
                {placeRemarks(place) && (
                  <>
                    {' '}
                    (<UserText text={placeRemarks(place)} />)
                  </>
                )}
                . {place.heldBy && <Badge tone="bad">A parked message holds the key there</Badge>}
              </p>
            ),
        )}
      </Form>
    </Card>
  );
}

function Verdict({ trace: { type, isEvent, routes, endpoints, unroutable, hint } }: { readonly trace: Trace }) {
  return (
    <>
      {unroutable ? (
        <Notice tone="bad">
          <strong>It would be parked.</strong> {sentence(unroutable)}{' '}
          {hint && <UserText text={`(${hint})`} most={400} />}
        </Notice>
      ) : (
        <Notice tone={endpoints.length > 0 ? 'good' : 'warning'}>
          <strong>
            <UserText text={type} /> would go to {endpoints.join(' and ') || 'no endpoint'}.
          </strong>{' '}
          {isEvent &&
            `It is an event, ${endpoints.length > 0 ? 'so each subscriber gets a copy' : 'and nothing subscribes to it'}.`}
        </Notice>
      )}
      {routes.length > 0 && (
        <ul className="stack tight" aria-label="The routes that were tried">
          {routes.map(({ number, type, when, to, movedFrom, verdict }) => (
            <li key={number}>
              <Badge tone={verdict === 'taken' ? 'good' : undefined}>{VERDICTS[verdict]}</Badge> Route {number}:{' '}
              <UserText text={type} />{' '}
              {when && (
                <code>
                  when <UserText text={JSON.stringify(when)} most={300} />
                </code>
              )}{' '}
              to {to}
              {movedFrom && `, by an override that moved it from ${movedFrom}`}
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
