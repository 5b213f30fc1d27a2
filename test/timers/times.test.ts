import { parseCommandLine } from '../../lib/cli/input/command-line';
import { parseDuration, parseTime } from '../../lib/cli/input/times';

it('a duration on the command line needs its unit', () => {
  const texts = ['250ms', '1.5s', '15m', '2h', '1d', '15', '-1s', 'm'];
  expect(texts.map(parseDuration)).toEqual([
    250,
    1500,
    900_000,
    7_200_000,
    86_400_000,
    undefined,
    undefined,
    undefined,
  ]);
});

it.each(['2030-01-31T09:00', '2030-01-31', '2030-02-30T09:00Z', '2030-13-01T09:00Z', '2030-01-31T25:00Z', 'tomorrow'])(
  '%s is not taken for a time',
  (text) => expect(parseTime(text)).toBeUndefined(),
);

it('a line of a file says what is wrong with its time', () => {
  expect(() => parseCommandLine('{"type":"T","key":"k","at":"noon"}')).toThrow(/"at" must be a time with its zone/);
});
