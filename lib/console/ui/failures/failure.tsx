import { CircleCheck } from 'lucide-react';
import { Link } from 'wouter';
import { waitingLine } from '../../../admin/words';
import { number } from '../../../text/numbers';
import type { ResultOf } from '../../api';
import { keyLink, useParameter } from '../data/address';
import { get, post } from '../data/calls';
import { useRead } from '../data/reading';
import { useListing } from '../data/steps';
import { Card, Facts, KeyLink, Notice, Screen, Time, UserText } from '../parts/basics';
import { ChangeButton, ChangeDialog } from '../parts/change';
import { BodyFields, bodyOf, type Values } from '../parts/fields';
import { Empty, Loaded } from '../parts/states';
import { ListingTable, Table } from '../parts/table';
import { sizeOf, TextBlock } from '../parts/text-block';
import { BulkButtons } from './bulk';
import { MESSAGE_COLUMNS, StatusBadge } from './lists';

type Detail = ResultOf<'failure'>;

export function FailureScreen() {
  const reading = useRead('failure', { id: useParameter('id') ?? '' });
  const failure = reading.error ? undefined : reading.data;
  const title = reading.data ? `${reading.data.type || 'A message'} for ${reading.data.key}` : 'Parked message';
  const actions = failure && (
    <>
      <ChangeButton dialog={<CorrectDialog failure={failure} />}>Correct and retry</ChangeButton>
      <BulkButtons selection={{ record: failure.id }} about={title} />
    </>
  );
  const gone = () => (
    <div className="card">
      <Empty icon={CircleCheck} title="This message is not parked any longer">
        It has run, or it was discarded. {reading.data && <Link href={keyLink(reading.data.key)}>See its key</Link>}
      </Empty>
    </div>
  );
  return (
    <Screen title={title} within={['Failures', '/failures']} actions={actions}>
      <Loaded reading={reading} what="the message" refused={gone}>
        {(detail) => <Details key={detail.id} failure={detail} />}
      </Loaded>
    </Screen>
  );
}

function Details({ failure }: { readonly failure: Detail }) {
  const { id, key, status, error, raw, stack, history, attempts, cause, attributes } = failure;
  return (
    <>
      {error && (
        <Notice tone={status === 'failed' ? 'bad' : 'info'}>
          <UserText text={error} most={2000} />
        </Notice>
      )}
      {status === 'waiting' && (
        <Notice tone="info">
          {waitingLine(failure)} <Link href={keyLink(key)}>See what holds its key</Link>
        </Notice>
      )}
      <div className="columns level">
        <Card title="Message">
          <Facts
            facts={[
              ['Status', <StatusBadge failure={failure} />],
              ['Key', <KeyLink name={key} />],
              ['Endpoint', failure.endpoint ?? 'It had no route'],
              ['Redirected to', failure.destination],
              [
                'Command id',
                <code>
                  <UserText text={failure.commandId} />
                </code>,
              ],
              [
                'Caused by',
                cause && (
                  <>
                    <UserText text={cause.type} /> of <KeyLink name={cause.key} />
                  </>
                ),
              ],
              ['Sent', <Time at={failure.sentAt} />],
              ['Parked', <Time at={failure.parkedAt} />],
              ['Id', <code>{id}</code>],
              ...Object.entries(attributes).map(
                ([name, { value }]) => [`Attribute ${name}`, <UserText text={value} />] as const,
              ),
            ]}
          />
        </Card>
        <Card title="Body" note={sizeOf(raw)}>
          <TextBlock text={raw} label="the body" />
        </Card>
      </div>
      <Waiting id={id} />
      {history.length > 0 && (
        <Card title="Attempts" note={attempts > history.length && `The first and the latest of ${number(attempts)}`}>
          <Table
            rows={history}
            columns={[
              { title: 'At', cell: ({ at }) => <Time at={at} /> },
              { title: 'Endpoint', cell: ({ endpoint }) => endpoint },
              { title: 'Node', cell: ({ node }) => <UserText text={node} most={40} /> },
              { title: 'Error', kind: 'main', cell: (attempt) => <UserText text={attempt.error} most={300} /> },
            ]}
          />
        </Card>
      )}
      {stack && (
        <Card title="Stack">
          <TextBlock text={stack} label="the stack" asItIs />
        </Card>
      )}
    </>
  );
}

function Waiting({ id }: { readonly id: string }) {
  const listing = useListing(['waiting', id], useParameter('after'), (page, signal) =>
    get('waiting', { id, ...page }, signal),
  );
  const columns = MESSAGE_COLUMNS.filter(({ title }) => ['Status', 'Type', 'Message', 'Parked'].includes(title));
  return (
    <Card title="Waiting behind it" note="In the order that they will run">
      <Loaded reading={listing} what="the commands behind it">
        {(data) => (
          <ListingTable
            listing={data}
            columns={columns}
            idOf={(row) => row.id}
            empty={<p className="padded muted">Nothing waits behind it.</p>}
          />
        )}
      </Loaded>
    </Card>
  );
}

function CorrectDialog({ failure: { id, raw, bodyRevision: ifRevision } }: { readonly failure: Detail }) {
  const run = (reason: string, value: Values) => {
    // A text area turns every line end into LF, which would change each line of a body that has CRLF.
    const corrected =
      /\r\n/.test(raw) && !/(?<!\r)\n/.test(raw) ? bodyOf(value).replaceAll('\n', '\r\n') : bodyOf(value);
    return post('correct', { id, raw: corrected, ifRevision, reason });
  };
  return (
    <ChangeDialog title="Correct and retry" action="Save and retry" reason="required" isWide run={run}>
      <p>The command keeps its id and its place in its key's order. The audit keeps the body as it is now.</p>
      <BodyFields body={raw} />
    </ChangeDialog>
  );
}
