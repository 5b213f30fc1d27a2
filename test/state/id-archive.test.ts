import { ID_PAGE } from '../../lib/protocol/bookkeeping';
import { idEntries, shortHash } from '../../lib/state/id-entries';
import { probeFor } from '../../lib/state/id-probe';
import { NO_BOOKKEEPING } from '../../lib/state/bookkeeping';
import { pagesToArchive, sortIntoBuckets } from '../../lib/state/id-log';
import { range } from '../stories/kit';

const [IDS, WINDOW] = [4300, { idWindow: 128, idWindowMs: 0 }];

/** What is archived first of the ids of commands that have each sent this many messages, and been forwarded. */
function archive(sends) {
  const remembered = { ending: 'forwarded', forwardedTo: [], sent: Array(sends).fill(shortHash('shop')) };
  const sealed = range(IDS).map((start) => {
    const message = { id: `id ${start}`, sentAt: 0 };
    const ids = idEntries(message, probeFor(message, NO_BOOKKEEPING), remembered);
    return { start, end: start + 1, earlierSentAt: 0, ids };
  });
  return pagesToArchive(sealed.reverse(), { sealed: IDS, archived: 0 }, WINDOW);
}

it('all but the latest ids are archived at once', () => {
  expect(archive(0).map(({ start }) => start)).toEqual(range(IDS - WINDOW.idWindow));
});

it("each bucket fits DynamoDB's item, also where every command has made a thousand sends", () => {
  const pages = archive(1000);
  const sizes = [...sortIntoBuckets(pages).values()].map((page) => ID_PAGE.encode(page).length);
  expect(pages[0].start).toBe(0);
  expect(Math.max(...sizes)).toBeLessThan(400 * 1024);
});
