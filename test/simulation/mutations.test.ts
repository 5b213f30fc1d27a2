import { hunt, MUTATIONS } from './mutations';

jest.setTimeout(600_000);

it.each(MUTATIONS.filter(({ rare }) => !rare))('without the rule that $rule, a seed fails', async (mutation) => {
  expect(mutation.breaks).toContain((await hunt(mutation)).failure?.promise);
});
