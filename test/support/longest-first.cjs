const Sequencer = require('@jest/test-sequencer').default;

/** Jest starts with the largest files until it has timed a run. These are small and long, and would keep one core busy alone at the end. */
const LONGEST = ['simulation/mutations', 'simulation/simulation', 'install/install', 'template/story', 'cli/scripts'];

const rankOf = ({ path }) => LONGEST.findIndex((name) => path.endsWith(`${name}.test.ts`)) + 1 || LONGEST.length + 1;

module.exports = class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).sort((one, other) => rankOf(one) - rankOf(other));
  }
};
