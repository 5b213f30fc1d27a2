// The first half of a guided move: choosing, the checks, and the move itself. moving.tsx has the rest.
import { navigate } from 'wouter/use-browser-location';
import type { MovePlan, RoutesView } from '../../../admin';
import type { InputOf } from '../../api';
import { linkHere, useQueryString, type Parameters } from '../data/address';
import { post } from '../data/calls';
import { useRead } from '../data/reading';
import { Card, Notice, Screen, sentence, UserText } from '../parts/basics';
import { ChangeButton, ChangeDialog } from '../parts/change';
import { Checkbox, Form, Input, Select } from '../parts/fields';
import { Loaded } from '../parts/states';
import { movingLink, Stages } from './moving';
import { namedTypes } from './types';

type Request = Omit<InputOf<'move'>, 'reason'>;

const choose = (parameters: Parameters) => navigate(linkHere(parameters), { replace: true });

export function MoveScreen() {
  const query = useQueryString();
  const request: Request = {
    types: query.getAll('type'),
    to: query.get('to') ?? '',
    from: query.get('from') || undefined,
    unordered: query.has('unordered'),
    split: query.has('split'),
  };
  const [routes, context] = [useRead('routes', {}), useRead('context', {})];
  const isChosen = request.types.length > 0 && request.to !== '';
  return (
    <Screen title="Move a handler" within={['Routes', '/routes']}>
      <Stages at={isChosen ? 1 : 0} />
      <div className="columns">
        <Card title="Choose" note="Deploy the handlers to the destination first">
          <Loaded reading={routes} what="the routes">
            {(view) => <Choice request={request} view={view} endpoints={context.data?.endpoints ?? []} />}
          </Loaded>
        </Card>
        <Card title="Checks" note="Those that the leader will make">
          {isChosen ? (
            <Checks request={request} />
          ) : (
            <p className="padded muted">Choose the types and their destination.</p>
          )}
        </Card>
      </div>
    </Screen>
  );
}

function Choice({ request, view, endpoints }: { request: Request; view: RoutesView; endpoints: readonly string[] }) {
  const { types, to, from = '', unordered, split } = request;
  const hasPrefixes = [...view.routes, ...view.subscriptions].some(({ type }) => type.endsWith('*'));
  const toggle = (type: string) =>
    choose({ type: types.includes(type) ? types.filter((one) => one !== type) : [...types, type] });
  return (
    <div className="padded stack">
      <fieldset className="choices">
        <legend>Types</legend>
        {[...new Set([...namedTypes(view), ...types])].map((type) => (
          <Checkbox key={type} checked={types.includes(type)} onChange={() => toggle(type)}>
            <UserText text={type} most={60} />
          </Checkbox>
        ))}
      </fieldset>
      {hasPrefixes && (
        <Form
          key={types.length}
          className="fields"
          onValues={(value) => choose({ type: [...types, value('type').trim()] })}
        >
          <Input label="A type that is routed by a prefix" name="type" required />
          <button>Add</button>
        </Form>
      )}
      <div className="fields">
        <Select
          label="Destination"
          options={endpoints}
          none="Choose…"
          value={to}
          onChange={(event) => choose({ to: event.target.value })}
        />
        <Select
          label="Source"
          options={endpoints}
          none="Wherever they go now"
          value={from}
          onChange={(event) => choose({ from: event.target.value })}
        />
      </div>
      <Checkbox checked={unordered} onChange={() => choose({ unordered: !unordered })}>
        Unordered: new commands start at once, and overtake the source's backlog
      </Checkbox>
      <Checkbox checked={split} onChange={() => choose({ split: !split })}>
        Allow a split: an aggregate's types may end up on two endpoints
      </Checkbox>
    </div>
  );
}

function Checks({ request }: { readonly request: Request }) {
  const reading = useRead('planMove', { ...request, checkNodes: true });
  const refused = (error: Error) => (
    <Notice tone="bad">
      <strong>The move would be refused.</strong> {sentence(error.message)}
    </Notice>
  );
  return (
    <div className="padded stack">
      <Loaded reading={reading} what="the checks" refused={refused}>
        {(plan) =>
          plan.steps.length === 0 ? (
            <Notice tone="info">Those types go to {request.to} already.</Notice>
          ) : (
            <>
              <Notice tone="good">
                <strong>Every check passes.</strong>
              </Notice>
              <PlanSummary request={request} plan={plan} />
              <div className="row">
                <ChangeButton look="primary" dialog={<MoveDialog request={request} plan={plan} />}>
                  Move to {request.to}
                </ChangeButton>
              </div>
            </>
          )
        }
      </Loaded>
    </div>
  );
}

interface Planned {
  readonly request: Request;
  readonly plan: MovePlan;
}

function PlanSummary({ request, plan: { steps, pausedSources, unordered } }: Planned) {
  return (
    <>
      <ul className="stack tight">
        {steps.map(({ type, from, to, event }) => (
          <li key={type}>
            {event && 'The event '}
            <strong>
              <UserText text={type} />
            </strong>{' '}
            will go to {to}, not {from}.
          </li>
        ))}
      </ul>
      <p className="muted">
        {unordered
          ? 'New commands will overtake those that are queued or parked at the source.'
          : "Each key starts at the destination once the source has handled that key's earlier commands."}
      </p>
      {pausedSources.map((name) => (
        <Notice key={name} tone="warning">
          {name} is paused, so the moved types will wait at {request.to} until it is resumed.
        </Notice>
      ))}
    </>
  );
}

function MoveDialog({ request, plan }: Planned) {
  const run = async (reason: string) => {
    const { generation } = await post('move', { ...request, reason });
    navigate(movingLink({ ...plan, generation, split: request.split }));
  };
  return (
    <ChangeDialog title={`Move to ${request.to}`} action="Move" reason="required" run={run}>
      <PlanSummary request={request} plan={plan} />
    </ChangeDialog>
  );
}
