// An aggregate in either store, behind one face, so that state can move from any to any as docs/state.md describes.
import { ownStore } from '../faults/kit';
import { collect } from '../state/kit';
import { OPERATOR } from '../stories/kit';

/** `aggregate` is a node's option. `exportRows` and `importRows` deal in the lines of an export with bookkeeping. */
export function newStore(world, kind, name) {
  if (kind === 'none') return {};
  return kind === 'own' ? usersOwn(name) : builtIn(world, name);
}

function builtIn(world, name) {
  return {
    aggregate: { name },
    stateOf: (key) => world.inspect.state(name, key),
    exportRows: () => world.run(collect(world.admin.statesWithBookkeeping(name))),
    importRows: (rows) => world.run(world.admin.importStates(OPERATOR, name, rows)),
  };
}

function usersOwn(name) {
  const { stored, aggregate } = ownStore();
  return {
    aggregate: { name, ...aggregate },
    stateOf: (key) => stored.get(key)?.state,
    exportRows: () =>
      [...stored].map(([key, { state, bookkeeping }]) => ({
        key,
        version: 1,
        state: state && JSON.stringify(state),
        bookkeeping,
      })),
    importRows(rows) {
      for (const { key, state, bookkeeping } of rows)
        stored.set(key, { version: 1, state: state && JSON.parse(state), bookkeeping });
    },
  };
}
