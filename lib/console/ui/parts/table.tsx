import { ChevronLeft, ChevronRight } from 'lucide-react';
import type { ReactNode } from 'react';
import { navigate, useHistoryState } from 'wouter/use-browser-location';
import { number } from '../../../text/numbers';
import { linkHere, useParameter } from '../data/address';
import type { Listing } from '../data/steps';
import { Busy } from './states';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ReactNode;
  /** `main` takes the room that is left. The title of `actions` is for screen readers alone. */
  readonly kind?: 'number' | 'main' | 'actions';
}

interface TableProps<Row> {
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  /** Keeps the focus with its row when rows come and go. @default the row's place */
  readonly idOf?: (row: Row) => string;
}

/** In a narrow window each row becomes a block, whose cells are labelled by `data-title`. */
export function Table<Row>({ rows, columns, idOf }: TableProps<Row>) {
  return (
    <div className="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} className={kind} scope="col">
                <span className={kind === 'actions' ? 'unseen' : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={idOf?.(row) ?? index}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} className={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

interface PagerProps {
  readonly children: ReactNode;
  readonly back?: () => void;
  readonly forward?: () => void;
  readonly backLabel?: string;
}

export function Pager({ children, back, forward, backLabel = 'Previous' }: PagerProps) {
  return (
    <div className="pager">
      <span className="muted grow">{children}</span>
      <button type="button" disabled={!back} onClick={back}>
        <ChevronLeft /> {backLabel}
      </button>
      <button type="button" disabled={!forward} onClick={forward}>
        Next <ChevronRight />
      </button>
    </div>
  );
}

/** One page of rows that are all at hand. Its number is in the address, as `parameter`. */
export function usePage<Row>(all: readonly Row[], size: number, parameter = 'page') {
  const last = Math.max(1, Math.ceil(all.length / size));
  const page = Math.min(last, Math.max(1, Math.floor(Number(useParameter(parameter))) || 1));
  const turnTo = (to: number) => (to < 1 || to > last ? undefined : () => navigate(linkHere({ [parameter]: to })));
  const [from, to] = [(page - 1) * size, Math.min(all.length, page * size)];
  const pager = last > 1 && (
    <Pager back={turnTo(page - 1)} forward={turnTo(page + 1)}>
      {number(from + 1)}–{number(to)} of {number(all.length)}
    </Pager>
  );
  return { rows: all.slice(from, to), pager };
}

type PagedProps<Row> = TableProps<Row> & { readonly size?: number; readonly parameter?: string };

export function PagedTable<Row>({ rows: all, size = 25, parameter, ...table }: PagedProps<Row>) {
  const { rows, pager } = usePage(all, size, parameter);
  return (
    <>
      <Table rows={rows} {...table} />
      {pager}
    </>
  );
}

interface ListingProps<Row> extends Omit<TableProps<Row>, 'rows'> {
  readonly listing: Listing<Row>;
  readonly empty: ReactNode;
  /** Says how far the search has come. */
  readonly progress?: string;
}

/** A page of a list that is read from the table. Where the page begins is in the address, as `after`. */
export function ListingTable<Row>({ listing, empty, progress, ...table }: ListingProps<Row>) {
  const { rows, next, read, isComplete } = listing;
  const after = useParameter('after');
  // The table can only be read forwards, so the browser's history keeps where the earlier pages began.
  const earlier = useHistoryState<{ earlier?: string[] } | null>()?.earlier ?? [];
  const turnTo = (start: string | undefined, trail: string[]) => () => {
    navigate(linkHere({ after: start }), { state: { earlier: trail } });
    scrollTo(0, 0);
  };
  if (isComplete && rows.length === 0 && !after) return empty;
  return (
    <>
      {rows.length > 0 && <Table rows={rows} {...table} />}
      {(after || next) && (
        <Pager
          backLabel={after && earlier.length === 0 ? 'First page' : 'Previous'}
          back={after ? turnTo(earlier.at(-1), earlier.slice(0, -1)) : undefined}
          forward={next && isComplete ? turnTo(next, [...earlier, after ?? '']) : undefined}
        >
          {isComplete && (rows.length > 0 ? `${rows.length} on this page` : 'There are no more.')}
          {!isComplete && <Busy>Looking for more. {progress ?? `${number(read)} read`} so far.</Busy>}
        </Pager>
      )}
    </>
  );
}
