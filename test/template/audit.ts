// Checks on what a story has left behind: the calls that it made, and the lines that its functions printed.
import { allows, applies, type Iam, type Permission } from './iam';
import { LambdaFunction } from './lambda';

const GENERATED = /\d?[0-9A-F]{8}(-[0-9A-F]{12})?(\.fifo)?/g;

/** A permission in words, the same for each endpoint's nodes, each lane and each inbox. */
function label({ principal, action, resource, conditions }: Permission): string {
  const who = principal
    .split('/')
    .at(-1)
    .replace(GENERATED, '')
    .replace(/^Story|Role$/g, '')
    .replace(/^(main|spare)$/, 'node');
  const partition = conditions.find(([, key]) => key === 'dynamodb:LeadingKeys')?.[2][0];
  const name = resource
    .split(/[:/]/)
    .at(-1)
    .replace(GENERATED, '')
    .replace(/^Test-(StoryResources)?/, '')
    .replace(/^(main|spare)Function/, 'nodeFunction');
  const what = action.startsWith('kms:') ? 'key' : (partition ?? (name === '*.fifo' ? 'lanes' : name));
  if (action.endsWith('Mapping')) return `${who} ${action}`;
  return `${who} ${action} ${what}`;
}

/**
 * Takes each permission that was ever given away in turn, and replays each account's calls against the rest. Returns those
 * whose loss denies no call in any account.
 */
export function sparePermissions(accounts: Iam[]): string[] {
  const spare = new Map<string, boolean>();
  for (const { granted, allowed } of accounts) {
    const permissions = [...granted.values()];
    const calls = [...allowed.values()];
    for (const permission of permissions.filter(({ effect }) => effect === 'Allow')) {
      const rest = permissions.filter((other) => other !== permission);
      const needed = calls.some((call) => applies(permission, call) && !allows(rest, call));
      spare.set(label(permission), !needed && (spare.get(label(permission)) ?? true));
    }
  }
  return [...spare].flatMap(([name, isSpare]) => (isSpare ? name : [])).sort();
}

/** Runs each function without each variable in turn, on an event that it has handled. Returns those that it survives. */
export async function environmentsThatWork(account): Promise<string[]> {
  const trials = [...account.functions.values()].flatMap(({ properties, folder, sample, role }) =>
    Object.keys(properties.Environment.Variables).map((name) => async () => {
      const { [name]: _omitted, ...Variables } = properties.Environment.Variables;
      const reduced = new LambdaFunction(account, { ...properties, Environment: { Variables } }, folder);
      const { error } = await reduced.invoke(sample);
      await reduced.close();
      const said = `${error} ${JSON.stringify(reduced.lines)}`;
      return error && said.toUpperCase().includes(name) ? [] : `${role} without ${name}: ${said}`;
    }),
  );
  const survivors = [];
  for (const trial of trials) survivors.push(await trial());
  expect(survivors.length).toBeGreaterThan(0);
  return survivors.flat();
}

const widgetsOf = (stack) =>
  stack.all('AWS::CloudWatch::Dashboard').flatMap(({ properties }) => JSON.parse(properties.DashboardBody).widgets);

const series = (namespace: string, name: string, dimensions: string[][]) =>
  [namespace, name, ...dimensions.map((pair) => pair.join('=')).sort()].join(' ');

function namedSeries(stack): string[] {
  const inAlarms = stack.all('AWS::CloudWatch::Alarm').map(({ properties: { Namespace, MetricName, Dimensions } }) =>
    series(
      Namespace,
      MetricName,
      Dimensions.map(({ Name, Value }) => [Name, Value]),
    ),
  );
  const inWidgets = widgetsOf(stack)
    .flatMap(({ properties }) => properties.metrics ?? [])
    .map((row) => row.filter((cell) => typeof cell === 'string'))
    // An expression's row names no series. Those that it uses have rows of their own.
    .filter((row) => row.length > 0)
    .map(([namespace, name, ...cells]) =>
      series(
        namespace,
        name,
        cells.flatMap((cell, index) => (index % 2 === 0 ? [[cell, cells[index + 1]]] : [])),
      ),
    );
  return [...inAlarms, ...inWidgets];
}

/** The series that widgets and alarms name, and that neither the routers nor AWS emit. */
export function missingMetrics(stack): string[] {
  const embedded = stack.function('StoryRouter').lines.flatMap((line) =>
    (line._aws?.CloudWatchMetrics ?? []).flatMap(({ Namespace, Metrics, Dimensions }) =>
      Metrics.filter(({ Name }) => typeof line[Name] === 'number').flatMap(({ Name }) =>
        Dimensions.map((names) =>
          series(
            Namespace,
            Name,
            names.map((name) => [name, line[name]]),
          ),
        ),
      ),
    ),
  );
  const ofQueues = stack
    .all('AWS::SQS::Queue')
    .flatMap(({ made }) =>
      ['ApproximateAgeOfOldestMessage', 'ApproximateNumberOfMessagesVisible'].map((name) =>
        series('AWS/SQS', name, [['QueueName', made.QueueName]]),
      ),
    );
  const ofTopics = stack
    .all('AWS::SNS::Topic')
    .map(({ made }) => series('AWS/SNS', 'NumberOfNotificationsFailed', [['TopicName', made.TopicName]]));
  const ofTables = stack
    .all('AWS::DynamoDB::Table')
    .flatMap(({ made }) =>
      ['ReadThrottleEvents', 'WriteThrottleEvents'].map((name) =>
        series('AWS/DynamoDB', name, [['TableName', made.Ref]]),
      ),
    );
  const ofFunctions = stack
    .all('AWS::Lambda::Function')
    .flatMap(({ made }) =>
      ['Throttles', 'Errors'].map((name) => series('AWS/Lambda', name, [['FunctionName', made.Ref]])),
    );
  const emitted = new Set([...embedded, ...ofQueues, ...ofTopics, ...ofTables, ...ofFunctions]);
  const named = namedSeries(stack);
  expect(named.length).toBeGreaterThan(30);
  return named.filter((each) => !emitted.has(each));
}

/** The fields that log widgets show, and that no line which passes their filter has. */
export function missingLogFields(stack): string[] {
  const router = stack.function('StoryRouter');
  const queries = widgetsOf(stack).flatMap(({ type, properties }) => (type === 'log' ? properties.query : []));
  expect(queries).toHaveLength(4);
  return queries.flatMap((query) => {
    expect(query).toContain(`SOURCE '${router.properties.LoggingConfig.LogGroup}'`);
    const [, field, value] = /filter (\w+) = "(.+?)"/.exec(query);
    const lines = router.lines.filter((line) => line[field] === value);
    const lists = [...query.matchAll(/(?:fields|by) (.+)|latest\((\w+)\)/g)].map(([, many, one]) => many ?? one);
    const fields = lists.flatMap((names) => names.split(', ')).filter((name) => !name.startsWith('@'));
    return fields.filter((name) => !lines.some((line) => name in line)).map((name) => `${value}: ${name}`);
  });
}
