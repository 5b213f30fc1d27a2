import { Database, SearchX } from 'lucide-react';
import { Link } from 'wouter';
import { navigate } from 'wouter/use-browser-location';
import type { StateLine } from '../../../admin';
import { AWS_LIMITS } from '../../../protocol/limits';
import { number } from '../../../text/numbers';
import { keyLink, linkTo, useParameter } from '../data/address';
import { get } from '../data/calls';
import { useRead } from '../data/reading';
import { useListing } from '../data/steps';
import { Card, KeyLink, Screen, UserText } from '../parts/basics';
import { ChangeButton } from '../parts/change';
import { Form, Input, SearchBox } from '../parts/fields';
import { Empty, Loaded } from '../parts/states';
import { ListingTable, type Column } from '../parts/table';
import { KeyScreen } from './key';
import { SendDialog } from './send';

export function KeysScreen() {
  const key = useParameter('key');
  return key === undefined ? <Browser /> : <KeyScreen key={key} name={key} />;
}

function Browser() {
  const aggregates = useRead('aggregates', {}, { everyMs: 10_000 });
  const aggregate = useParameter('aggregate') ?? aggregates.data?.[0];
  return (
    <Screen title="Keys" actions={<ChangeButton dialog={<SendDialog />}>Send a command</ChangeButton>}>
      <Form className="card padded fields" onValues={(value) => navigate(keyLink(value('key')))}>
        <Input label="Key" name="key" placeholder="Any key, with or without a state" required />
        <button className="primary">Look up</button>
      </Form>
      <Loaded reading={aggregates} what="the aggregates">
        {(names) =>
          aggregate === undefined ? (
            <Form className="card" onValues={(value) => navigate(linkTo('/keys', { aggregate: value('aggregate') }))}>
              <Empty icon={Database} title="No live node has an aggregate">
                To browse the states of one whose nodes are gone, name it.
              </Empty>
              <div className="padded fields">
                <Input label="Aggregate" name="aggregate" required />
                <button>Browse</button>
              </div>
            </Form>
          ) : (
            <>
              <nav className="tabs" aria-label="Aggregates">
                {[...new Set([...names, aggregate])].map((name) => (
                  <Link
                    key={name}
                    href={linkTo('/keys', { aggregate: name })}
                    aria-current={name === aggregate ? 'page' : undefined}
                  >
                    <UserText text={name} />
                  </Link>
                ))}
              </nav>
              <States aggregate={aggregate} />
            </>
          )
        }
      </Loaded>
    </Screen>
  );
}

const COLUMNS: Column<StateLine>[] = [
  { title: 'Key', cell: ({ key }) => <KeyLink name={key} /> },
  {
    title: 'State',
    kind: 'main',
    cell: ({ preview }) => (
      <code>
        <UserText text={preview} most={120} />
      </code>
    ),
  },
  { title: 'Version', kind: 'number', cell: ({ version }) => version },
  { title: 'Bytes', kind: 'number', cell: ({ bytes }) => number(bytes) },
];

function States({ aggregate }: { readonly aggregate: string }) {
  const [search, after] = [useParameter('search'), useParameter('after')];
  // This scans the table, which is paid for by the megabyte, so it is not repeated while the screen stands open.
  const listing = useListing(
    ['states', aggregate, search],
    after,
    (page, signal) => get('states', { aggregate, search, ...page }, signal),
    { everyMs: false },
  );
  const empty = search ? (
    <Empty icon={SearchX} title="No key matches" />
  ) : (
    <Empty icon={Database} title="No key has a state in this aggregate">
      State in a store of your own is not seen.
    </Empty>
  );
  return (
    <Card title="States" note="As the table lists them, in no order" actions={<SearchBox label="Filter by key" />}>
      <Loaded reading={listing} what="the states">
        {(data) => (
          <ListingTable
            listing={data}
            columns={COLUMNS}
            idOf={({ key }) => key}
            empty={empty}
            progress={`${number((data.read * AWS_LIMITS.readUnitBytes) / 1e6)} MB of the table read`}
          />
        )}
      </Loaded>
    </Card>
  );
}
