import js from '@eslint/js';
import reactHooks from 'eslint-plugin-react-hooks';
import globals from 'globals';
import ts from 'typescript-eslint';

export default ts.config(
  { ignores: ['dist', 'cdk.out', 'coverage'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true, argsIgnorePattern: '^_' }] } },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  // No compiler checks the tests.
  {
    files: ['test/**'],
    languageOptions: { globals: { ...globals.jest, NodeJS: false, gc: false } },
    rules: { 'no-undef': 'error' },
  },
  {
    files: ['lib/**/*.{ts,tsx}', 'lambdas/**/*.ts', 'examples/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
      '@typescript-eslint/await-thenable': 'error',
      'no-sequences': ['error', { allowInParentheses: false }],
    },
  },
  {
    files: ['lib/console/ui/**/*.{ts,tsx}'],
    languageOptions: { globals: globals.browser },
    plugins: { 'react-hooks': reactHooks },
    rules: { 'react-hooks/rules-of-hooks': 'error', 'react-hooks/exhaustive-deps': 'error' },
  },
  // Browser tests pass functions to the page.
  { files: ['test/browser/**', 'test/bench/parts/console.ts'], languageOptions: { globals: globals.browser } },
  {
    // The rules for imports, in .dependency-cruiser.cjs, cannot see a port that is passed in.
    files: ['lib/{cli,console}/**/*.{ts,tsx}'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: 'MemberExpression[property.name="store"], ObjectPattern > Property[key.name="store"]',
          message: 'The command and the console reach the store only through lib/admin.',
        },
      ],
    },
  },
  {
    // The simulation replays these folders from a seed, so time and chance come in through the ports.
    files: ['lib/**'],
    ignores: ['lib/{cli,cdk,hosting,testing}/**', 'lib/platform/aws/**', 'lib/console/ui/**'],
    rules: {
      'no-restricted-globals': ['error', 'setTimeout', 'setInterval', 'setImmediate', 'performance'],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
);
