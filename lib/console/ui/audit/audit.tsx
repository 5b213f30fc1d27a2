import { History, SearchX } from 'lucide-react';
import { Link } from 'wouter';
import type { AuditLine } from '../../../admin';
import { linkTo, useParameter } from '../data/address';
import { get } from '../data/calls';
import { useRead } from '../data/reading';
import { useListing } from '../data/steps';
import { Card, Facts, KeyLink, Screen, Time, UserText } from '../parts/basics';
import { SearchBox } from '../parts/fields';
import { Empty, Loaded } from '../parts/states';
import { ListingTable, type Column } from '../parts/table';
import { sizeOf, TextBlock } from '../parts/text-block';

/** A flag that is off says nothing. */
const detailsOf = (details: object) => Object.entries(details).filter(([, value]) => value !== false);

const inWords = (name: string) => name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

function Detail({ name, value, most }: { name: string; value: unknown; most: number }) {
  if (name === 'key' && typeof value === 'string') return <KeyLink name={value} />;
  if ((name === 'parkedUntil' || name === 'dueAt') && typeof value === 'number') return <Time at={value} />;
  return <UserText text={[value].flat().join(', ')} most={most} />;
}

const COLUMNS: Column<AuditLine>[] = [
  { title: 'At', cell: ({ at }) => <Time at={at} /> },
  { title: 'Who', cell: ({ who }) => <UserText text={who} most={28} /> },
  { title: 'Action', cell: ({ id, action }) => <Link href={linkTo('/audit/entry', { id })}>{action}</Link> },
  {
    title: 'What',
    kind: 'main',
    cell: ({ details }) => (
      <span className="details">
        {detailsOf(details).map(([name, value]) => (
          <span key={name}>
            <span className="muted">{inWords(name)}</span> <Detail name={name} value={value} most={60} />
          </span>
        ))}
        {detailsOf(details).length === 0 && 'All'}
      </span>
    ),
  },
  {
    title: 'Why',
    kind: 'main',
    cell: ({ reason }) => (reason ? <UserText text={reason} /> : <span className="muted">–</span>),
  },
];

export function AuditScreen() {
  const search = useParameter('search');
  const listing = useListing(['audit', search], useParameter('after'), (page, signal) =>
    get('audit', { search, ...page }, signal),
  );
  const empty = search ? (
    <Empty icon={SearchX} title="No change matches" />
  ) : (
    <Empty icon={History} title="Nobody has changed anything">
      Changes made here or with the command are recorded before they take effect.
    </Empty>
  );
  return (
    <Screen title="Audit" actions={<SearchBox label="Search the audit" />}>
      <Card title="Changes" note="Newest first. One that was refused is recorded too, if it reached the leader">
        <Loaded reading={listing} what="the audit">
          {(data) => <ListingTable listing={data} columns={COLUMNS} idOf={({ id }) => id} empty={empty} />}
        </Loaded>
      </Card>
    </Screen>
  );
}

export function AuditEntryScreen() {
  const reading = useRead('auditEntry', { id: useParameter('id') ?? '' }, { everyMs: false });
  return (
    <Screen title={capitalized(reading.data?.action ?? 'change')} within={['Audit', '/audit']}>
      <Loaded reading={reading} what="the change">
        {(entry) =>
          entry ? (
            <div className="columns">
              <Card title="Change">
                <Facts
                  facts={[
                    ['At', <Time at={entry.at} />],
                    ['Who', <UserText text={entry.who} />],
                    ['Why', <UserText text={entry.reason ?? 'No reason was given'} most={2000} />],
                    ...detailsOf(entry.details).map(
                      ([name, value]) =>
                        [capitalized(inWords(name)), <Detail name={name} value={value} most={2000} />] as const,
                    ),
                  ]}
                />
              </Card>
              {entry.original && (
                <Card
                  title="What was there before"
                  note={
                    <>
                      <UserText text={entry.original.type} most={40} /> of <KeyLink name={entry.original.key} /> ·{' '}
                      {sizeOf(entry.original.raw)}
                    </>
                  }
                >
                  <TextBlock text={entry.original.raw} label="what was there before" />
                </Card>
              )}
            </div>
          ) : (
            <Empty icon={History} title="There is no such change, or its record has expired" />
          )
        }
      </Loaded>
    </Screen>
  );
}
