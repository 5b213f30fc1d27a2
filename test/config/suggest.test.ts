import { suggestAndList } from '../../lib/config/suggest';

it.each([
  ['ordr', ['account', 'order'], 'choose from account, order; did you mean "order"?'],
  ['invoice', ['account', 'order'], 'choose from account, order'],
  ['ordr', ['order'], 'did you mean "order"?'],
  ['invoice', ['order'], 'choose from order'],
])('the advice for %s among %j names what exists, and the nearest', (name, known, advice) => {
  expect(suggestAndList(name, known)).toBe(advice);
});
