import { useEffect, useRef, useState } from 'react';
import uPlot from 'uplot';
import { clockTime, number } from '../../../text/numbers';
import type { Sample } from '../../samples';
import { useWatch } from '../data/session';
import { Card, duration } from '../parts/basics';

const HEIGHT = 150;
/** The charts begin this wide, so that the first few points do not fill them. */
const LEAST_SECONDS = 60;

interface Line {
  readonly field: Exclude<keyof Sample, 'at'>;
  readonly label: string;
  readonly colour: string;
}

// A canvas cannot follow the style sheet, so these colours suit both themes.
const RATE: Line[] = [{ field: 'commandsPerSecond', label: 'Commands a second', colour: '#5c7cfa' }];
const DELAY: Line[] = [
  { field: 'delayMs', label: 'Mean, entry to handler', colour: '#12a594' },
  { field: 'oldestMs', label: 'Oldest in hand', colour: '#d98a1f' },
];
const AXIS: uPlot.Axis = {
  stroke: '#7f8898',
  font: '11px Inter, sans-serif',
  grid: { stroke: '#7f889826', width: 1 },
  ticks: { show: false },
};

const rate = (value: number) => (value < 10 ? String(Number(value.toFixed(2))) : number(value));

export function Charts() {
  const samples = useWatch().data?.samples ?? [];
  return (
    <div className="columns level">
      <Chart title="Rate" lines={RATE} format={rate} samples={samples} />
      <Chart title="Delay" lines={DELAY} format={duration} samples={samples} />
    </div>
  );
}

interface ChartProps {
  readonly title: string;
  readonly lines: readonly Line[];
  readonly format: (value: number) => string;
  readonly samples: readonly Sample[];
}

function Chart({ title, lines, format, samples }: ChartProps) {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointedAt, setPointedAt] = useState<number | null>();

  useEffect(() => {
    const element = holder.current!;
    const options: uPlot.Options = {
      width: element.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      padding: [8, 28, 0, 0],
      scales: {
        x: { range: (_, min, max) => [min, Math.max(max, min + LEAST_SECONDS)] },
        y: { range: (_, __, max) => [0, Math.max(4, max * 1.15)] },
      },
      axes: [
        { ...AXIS, size: 28, space: 90, values: (_, seconds) => seconds.map((at) => clockTime(at * 1000)) },
        { ...AXIS, size: 60, values: (_, values) => values.map(format) },
      ],
      series: [
        {},
        ...lines.map(({ colour }) => ({ stroke: colour, fill: `${colour}1a`, width: 1.5, points: { size: 3 } })),
      ],
      hooks: { setCursor: [({ cursor }) => setPointedAt(cursor.idx)] },
    };
    const chart = (plot.current = new uPlot(options, [[], ...lines.map(() => [])], element));
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [lines, format]);

  useEffect(() => {
    const values = lines.map(({ field }) => samples.map((sample) => sample[field]));
    plot.current?.setData([samples.map(({ at }) => at / 1000), ...values]);
  }, [lines, samples]);

  const shown = samples.at(pointedAt ?? -1);
  const legend = lines.map(({ field, label, colour }) => (
    <span key={field} className="legend">
      <span className="swatch" style={{ background: colour }} />
      <span className="muted">{label}</span>
      <strong>{typeof shown?.[field] === 'number' ? format(shown[field]) : '–'}</strong>
    </span>
  ));
  return (
    <Card title={title} actions={legend}>
      <div className="chart" ref={holder} role="img" aria-label={`${title} since the console was opened`} />
    </Card>
  );
}
