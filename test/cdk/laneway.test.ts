import { CfnParameter, Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Cluster, ContainerImage, FargateService, FargateTaskDefinition } from 'aws-cdk-lib/aws-ecs';
import { AccountPrincipal, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Code } from 'aws-cdk-lib/aws-lambda';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import { LambdaNodes, Laneway } from 'laneway/cdk';
import { unpackConfig } from '../../lib/protocol/deploy-hook';
import { CONFIG, newApp, newStack, resourcesOf, templateOf } from './synth';

function synth(props = {}, more = (_laneway, _stack) => {}) {
  const stack = newStack();
  more(new Laneway(stack, 'Bank', { config: CONFIG, ...(typeof props === 'function' ? props(stack) : props) }), stack);
  return templateOf(stack);
}

const lanesOf = (template) => resourcesOf(template, 'AWS::SQS::Queue').filter(({ id }) => id.includes('Lanes'));
const tablesOf = (template) => resourcesOf(template, 'AWS::DynamoDB::Table');
const only = (template, type, part = '') => {
  const found = resourcesOf(template, type).filter(({ id }) => id.includes(part));
  expect(found).toHaveLength(1);
  return found[0];
};
const inline = (source = 'exports.handler = () => {};') => ({
  code: Code.fromInline(source),
  handler: 'index.handler',
});

describe('a context with default settings', () => {
  let template;
  beforeAll(() => void (template = synth()));

  it('keeps the logical ids of what holds data, since a new id would replace it', () => {
    const kept = Object.entries(template.Resources).filter(
      ([, { Type, DeletionPolicy }]) => /^Retain/.test(DeletionPolicy) || /SNS::Topic$|LanewayDeployment/.test(Type),
    );
    expect(kept.map(([id, { DeletionPolicy }]) => `${id} ${DeletionPolicy ?? 'Delete'}`)).toMatchInlineSnapshot(`
     [
       "BankResourcesTable7F2C55F1 Retain",
       "BankResourcesControlTable1571AB09 RetainExceptOnCreate",
       "BankResourcesEntryA5BB47F6 Retain",
       "BankResourcesEntryPolicy8147BC65 Retain",
       "BankResourcesRetryA3AFE24E Retain",
       "BankResourcesRetryPolicy05078309 Retain",
       "BankResourcesControlDE61714B Delete",
       "BankResourcesEvents0AD77BC3 Delete",
       "BankResourcesLanesaccounts093DB0B01 Retain",
       "BankResourcesLanesaccounts151F541CD Retain",
       "BankResourcesLanesaccountsPolicy42FCD7F0 Retain",
       "BankResourcesLanesreports0D29C7AF5 Retain",
       "BankResourcesLanesreportsPolicy2B5F6066 Retain",
       "BankLogsB40E4F89 Retain",
       "BankDeployment5BA41840 Delete",
     ]
    `);
  });

  it('has FIFO queues of high throughput that keep a message 14 days and never move it aside', () => {
    const queues = resourcesOf(template, 'AWS::SQS::Queue').filter(({ id }) => !id.includes('Inbox'));
    expect(queues).toHaveLength(5);
    for (const { Properties } of queues) {
      expect(Properties).toMatchObject({
        FifoQueue: true,
        ContentBasedDeduplication: false,
        DeduplicationScope: 'messageGroup',
        FifoThroughputLimit: 'perMessageGroupId',
        MessageRetentionPeriod: 14 * 86_400,
        SqsManagedSseEnabled: true,
      });
      expect(Properties.RedrivePolicy).toBeUndefined();
    }
  });

  it('can restore its tables to a point in time, and encrypts its topics', () => {
    const recoveries = tablesOf(template).map(({ Properties }) => Properties.PointInTimeRecoverySpecification);
    expect(recoveries).toEqual(Array(2).fill({ PointInTimeRecoveryEnabled: true }));
    const keys = resourcesOf(template, 'AWS::SNS::Topic').map((topic) =>
      JSON.stringify(topic.Properties.KmsMasterKeyId),
    );
    expect(keys).toEqual([expect.stringContaining('alias/aws/sns'), expect.stringContaining('alias/aws/sns')]);
  });

  it('names the control table after the context, and grants nothing in it but control partitions', () => {
    const [main, control] = tablesOf(template);
    expect(control.Properties.TableName).toEqual({ 'Fn::Join': ['', [{ Ref: main.id }, '-control']] });
    const granted = resourcesOf(template, 'AWS::IAM::Policy')
      .flatMap(({ Properties }) => Properties.PolicyDocument.Statement)
      .filter(({ Resource }) => JSON.stringify(Resource).includes(control.id))
      .flatMap(({ Condition }) => Condition['ForAllValues:StringLike']['dynamodb:LeadingKeys']);
    expect(new Set(granted.map((key) => key.split('#')[0]))).toEqual(new Set(['lease', 'table', 'request', 'seat']));
  });

  it('gives nothing a fixed name that a second stage, or a redeploy beside what was retained, would collide with', () => {
    const names = Object.values(template.Resources).flatMap(({ Type, Properties }) =>
      Object.entries(Properties)
        .filter(([key]) => key === `${Type.split('::')[2]}Name` || key === 'Name')
        .map(([key, name]) => [Type, key, name]),
    );
    // An inline policy's name counts only within its role.
    expect(names.filter(([type, , name]) => typeof name === 'string' && type !== 'AWS::IAM::Policy')).toEqual([]);
    expect(names.length).toBeGreaterThan(5);
  });

  it('runs its functions on Node 24 and arm64, and reserves no concurrency that a new account may lack', () => {
    const functions = resourcesOf(template, 'AWS::Lambda::Function').map(({ Properties }) => Properties);
    expect(functions.map((fn) => [fn.Runtime, fn.Architectures, fn.ReservedConcurrentExecutions])).toEqual(
      Array(4).fill(['nodejs24.x', ['arm64'], undefined]),
    );
  });

  it('counts silence as a missing leader, and not a report of no routers', () => {
    expect(only(template, 'AWS::CloudWatch::Alarm', 'NoLeader').Properties).toMatchObject({
      MetricName: 'LiveRouters',
      Statistic: 'SampleCount',
      ComparisonOperator: 'LessThanThreshold',
      Threshold: 1,
      TreatMissingData: 'breaching',
    });
  });

  it('outputs what users need', () => {
    expect(Object.keys(template.Outputs).map((id) => id.slice(0, -8))).toEqual(
      ['Context', 'EntryQueueUrl', 'EventsTopicArn', 'DashboardUrl'].map((name) => `Bank${name}`),
    );
  });
});

describe('settings', () => {
  it('retains lanes though the rest is to be destroyed, and leaves their teardown to the hook', () => {
    const template = synth({ removalPolicy: RemovalPolicy.DESTROY });
    expect(tablesOf(template).map((table) => table.DeletionPolicy)).toEqual(['Delete', 'Delete']);
    expect(lanesOf(template).map((lane) => lane.DeletionPolicy)).toEqual(['Retain', 'Retain', 'Retain']);
    expect(only(template, 'Custom::LanewayDeployment').Properties.lanesAtTeardown).toBe('delete');
  });

  it('keeps existing lanes when an endpoint grows or another is added', () => {
    const endpoints = { archive: { lanes: 1 }, reports: { lanes: 1 }, accounts: { lanes: 11 } };
    expect(lanesOf(synth({ config: { ...CONFIG, endpoints } }))).toEqual(expect.arrayContaining(lanesOf(synth())));
  });

  it.each(['auto', 'parallel'])(
    'switches to %s forwarding without touching a queue, and has the mapping ready first',
    (forwarding) => {
      const template = synth({ config: { ...CONFIG, forwarding }, maxForwarders: 8 });
      const before = synth({ config: { ...CONFIG, forwarding: 'leader' } });
      expect(resourcesOf(template, 'AWS::SQS::Queue')).toEqual(resourcesOf(before, 'AWS::SQS::Queue'));
      expect(JSON.stringify(before)).not.toMatch(/mappingId|ForwarderFunction|lambda:\w+Mapping/);
      const mapping = only(template, 'AWS::Lambda::EventSourceMapping', 'Forwarder');
      expect(mapping.Properties.ScalingConfig).toEqual({ MaximumConcurrency: 8 });
      const { DependsOn, Properties } = only(template, 'Custom::LanewayDeployment');
      expect(DependsOn).toEqual(expect.arrayContaining([mapping.id, only(template, 'AWS::IAM::Policy', 'Switch').id]));
      expect(Properties.mappingId).toEqual({ Ref: mapping.id });
    },
  );

  it("passes on a pattern's text as it is, though CloudFormation would resolve it", () => {
    const routes = [{ type: 'Deposit', when: { note: ['{{resolve:ssm:x}} é 😀'] }, to: 'accounts' }];
    const template = synth({ config: { ...CONFIG, routes } });
    expect(JSON.stringify(template)).not.toContain('{{resolve');
    expect(unpackConfig(only(template, 'Custom::LanewayDeployment').Properties.packedConfig).routes).toEqual(routes);
  });

  it('has alarms on a leader that cannot hear, and on throttling', () => {
    const template = synth({ config: { ...CONFIG, forwarding: 'parallel' } });
    for (const [id, Namespace, MetricName, resource] of [
      ['DeafLeader', 'Laneway', 'LeaderDeaf', /Table/],
      ['ReadsThrottled', 'AWS/DynamoDB', 'ReadThrottleEvents', /Table/],
      ['WritesThrottled', 'AWS/DynamoDB', 'WriteThrottleEvents', /Table/],
      ['ControlThrottled', 'AWS/DynamoDB', 'ReadThrottleEvents', /ControlTable/],
      ['RouterThrottled', 'AWS/Lambda', 'Throttles', /RouterFunction/],
      ['ForwarderThrottled', 'AWS/Lambda', 'Throttles', /ForwarderFunction/],
      ['RedriveThrottled', 'AWS/Lambda', 'Throttles', /RedriveFunction/],
    ]) {
      const Dimensions = [{ Value: { Ref: expect.stringMatching(resource) } }];
      const { Properties } = only(template, 'AWS::CloudWatch::Alarm', id);
      expect(Properties).toMatchObject({ Namespace, MetricName, Statistic: 'Sum', Dimensions });
    }
  });

  it('keeps the alarm on old messages raised while their nodes sleep between tries', () => {
    expect(only(synth(), 'AWS::CloudWatch::Alarm', 'OldMessagesaccounts').Properties).toMatchObject({
      EvaluationPeriods: 5,
      DatapointsToAlarm: 1,
    });
  });

  it('has an alarm on a chain of more than 1,000 sends', () => {
    expect(only(synth(), 'AWS::CloudWatch::Alarm', 'SendLoop').Properties).toMatchObject({
      MetricName: 'LongestChain',
      Statistic: 'Maximum',
      ComparisonOperator: 'GreaterThanOrEqualToThreshold',
      Threshold: 1001,
    });
  });

  it('has an alarm on timers that are as overdue as a message may be old', () => {
    expect(only(synth(), 'AWS::CloudWatch::Alarm', 'OverdueTimers').Properties).toMatchObject({
      MetricName: 'OverdueTimer',
      Statistic: 'Maximum',
      Threshold: 900,
    });
  });

  it('tells the alarm topic of every alarm and of its end', () => {
    const template = synth((stack) => ({ alarmTopic: new Topic(stack, 'Pager'), oldMessageAge: Duration.hours(1) }));
    const pager = [{ Ref: only(template, 'AWS::SNS::Topic', 'Pager').id }];
    const alarms = resourcesOf(template, 'AWS::CloudWatch::Alarm');
    expect(alarms).toHaveLength(19);
    for (const { Properties } of alarms) expect(Properties).toMatchObject({ AlarmActions: pager, OKActions: pager });
    expect(only(template, 'AWS::CloudWatch::Alarm', 'OldEntry').Properties.Threshold).toBe(3600);
  });

  it('can leave out the dashboard and every alarm', () => {
    const template = synth({ dashboard: false, alarms: false }, (laneway, stack) => {
      const nodes = new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', ...inline() });
      expect([laneway.alarms, nodes.alarms]).toEqual([[], []]);
      expect(() => laneway.dashboard).toThrow('remove `dashboard: false`');
    });
    expect(JSON.stringify(template)).not.toMatch(/AWS::CloudWatch|DashboardUrl/);
  });

  it('warns that an imported key must be opened to SNS by hand', () => {
    const stack = newStack();
    const encryptionKey = Key.fromKeyArn(
      stack,
      'Key',
      'arn:aws:kms:us-east-1:111111111111:key/12345678-1234-1234-1234-123456789012',
    );
    new Laneway(stack, 'Bank', { config: CONFIG, encryptionKey });
    Annotations.fromStack(stack).hasWarning('*', Match.stringLikeRegexp('key is imported. Allow sns.amazonaws.com'));
  });

  it('warns in a Region where IAM may not see the tags of queues', () => {
    const stack = newStack({ env: { region: 'eu-south-2' } });
    new Laneway(stack, 'Bank', { config: CONFIG });
    Annotations.fromStack(stack).hasWarning('*', Match.stringLikeRegexp('unsupported for SQS in eu-south-2'));
  });
});

describe('bad props', () => {
  it('are all reported together, each with its way out', () => {
    const stack = newStack();
    const config = {
      name: 'bank',
      endpoints: { accounts: { lane: 4 }, legacy: { external: true } },
      routes: [{ type: 'Deposit', to: 'acounts' }],
    };
    const externalQueues = { legasy: new Queue(stack, 'Legacy'), accounts: new Queue(stack, 'Other') };
    const props = { config, externalQueues, routerMemorySize: 128, removalPolicy: RemovalPolicy.SNAPSHOT };
    expect(() => new Laneway(stack, 'Bank', props)).toThrowErrorMatchingInlineSnapshot(`
     "Test/Bank cannot be deployed:
       the config has 2 problems:
         endpoints.accounts: "lane" is not a setting; did you mean "lanes"?
         routes[0].to: "acounts" is not an endpoint; did you mean "accounts"?
       externalQueues: has no queue for the external endpoint "legacy"; add one
       externalQueues.legasy: is not an endpoint; did you mean "legacy"?
       externalQueues.accounts: set "external": true on that endpoint, or remove this
       routerMemorySize: is 128; it must be a whole number from 192 to 10240
       removalPolicy: is snapshot; it must be RETAIN or DESTROY"
    `);
  });

  it('include a missing config, and one that holds a token', () => {
    expect(() => synth({ config: undefined })).toThrow('is missing; it must be an object');
    const withToken = (stack) => {
      const when = { stage: [new CfnParameter(stack, 'Stage').valueAsString] };
      return { config: { ...CONFIG, routes: [{ type: 'Deposit', when, to: 'accounts' }] } };
    };
    expect(() => synth(withToken)).toThrow('known only at deploy time');
  });

  it('include a grant or nodes for an endpoint that is not there', () => {
    const role = (stack) => new Role(stack, 'Role', { assumedBy: new AccountPrincipal(stack.account) });
    expect(() => synth({}, (bank, stack) => bank.grantNode(role(stack), 'acounts'))).toThrow('did you mean "accounts"');
    const nodes = (laneway, stack) => new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'report', count: 1.5 });
    expect(() => synth({}, nodes)).toThrow(/count: is 1.5.*\n.*did you mean "reports".*\n.*entry: is missing/);
  });
});

describe('metrics', () => {
  it("are an endpoint's, with the statistic that suits each unless another is given", () => {
    const bank = new Laneway(newStack(), 'Bank', { config: CONFIG });
    expect(bank.metricDelay('accounts')).toMatchObject({
      ...{ namespace: 'Laneway', metricName: 'Delay', statistic: 'Average' },
      dimensions: { context: bank.context, endpoint: 'accounts' },
    });
    expect(bank.metricCpu('reports', { statistic: 'Minimum' })).toMatchObject({
      metricName: 'Cpu',
      statistic: 'Minimum',
    });
    expect(() => bank.metricBacklog('acounts')).toThrow('did you mean "accounts"');
    expect(() => bank.metric('Memry', 'accounts')).toThrow('did you mean "Memory"');
  });
});

describe('outside systems', () => {
  it("can subscribe a queue to some types, also one that shares the context's key", () => {
    const stack = newStack();
    const encryptionKey = new Key(stack, 'Key');
    const bank = new Laneway(stack, 'Bank', { config: CONFIG, encryptionKey });
    const queue = new Queue(stack, 'Audit', { fifo: true, encryptionMasterKey: encryptionKey });
    bank.subscribe(queue, { types: ['Deposited', 'Transfer*'] });
    // This throws on a cycle among the resources.
    Template.fromStack(stack).hasResourceProperties('AWS::SNS::Subscription', {
      RawMessageDelivery: true,
      FilterPolicy: { type: ['Deposited', { prefix: 'Transfer' }] },
    });
  });

  it('cannot subscribe a queue that SNS could not write to', () => {
    const subscribe = (bank, stack) =>
      bank.subscribe(new Queue(stack, 'Audit', { encryption: QueueEncryption.KMS_MANAGED }));
    expect(() => synth({}, subscribe)).toThrow('SNS cannot use the key');
  });

  it("can publish from another account only under a customer's key", () => {
    const publish = (keyed) => {
      const stack = newStack({ env: { account: '111111111111', region: 'us-east-1' } });
      const bank = new Laneway(stack, 'Bank', {
        config: CONFIG,
        encryptionKey: keyed ? new Key(stack, 'Key') : undefined,
      });
      bank.grantPublish(new AccountPrincipal('222222222222'));
      return templateOf(stack);
    };
    expect(() => publish(false)).toThrow('set encryptionKey');
    const template = publish(true);
    expect(JSON.stringify(only(template, 'AWS::SNS::TopicPolicy', 'Events'))).toContain('222222222222');
    expect(JSON.stringify(only(template, 'AWS::KMS::Key'))).toContain('222222222222');
    expect(() => synth({}, (bank) => bank.grantPublish(new ServicePrincipal('s3.amazonaws.com')))).toThrow(
      'set encryptionKey',
    );
  });
});

describe('nodes in Lambda', () => {
  const release = (props) => {
    const nodes = (laneway, stack) =>
      new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', ...inline(), ...props });
    return only(synth({}, nodes), 'Custom::LanewayShifts', 'Nodes').Properties.release;
  };

  it('get a new release for new code or settings, and not for more seats', () => {
    const first = release({});
    expect(release({ count: 3 })).toBe(first);
    const changes = [inline('// newer'), { environment: { MODE: 'fast' } }, { memorySize: 1024 }];
    expect(changes.map(release)).not.toContain(first);
  });

  it('spread many fixed seats over rules of five targets', () => {
    const nodes = (laneway, stack) =>
      new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', count: 7, ...inline() });
    const rules = resourcesOf(synth({}, nodes), 'AWS::Events::Rule').filter(({ id }) => id.startsWith('Nodes'));
    const seats = rules.map(({ Properties }) => Properties.Targets.map(({ Input }) => JSON.parse(Input).seat));
    expect(seats).toEqual([
      [1, 2, 3, 4, 5],
      [6, 7],
    ]);
  });

  it('scale from none to the lanes, with one schedule, and an alarm that the dashboard shows', () => {
    const template = synth(
      {},
      (laneway, stack) => new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', ...inline() }),
    );
    expect(only(template, 'Custom::LanewayShifts', 'Nodes').Properties).toMatchObject({ seats: '2', fixedSeats: '0' });
    const { Targets } = only(template, 'AWS::Events::Rule', 'Nodes').Properties;
    expect(Targets.map(({ Input }) => JSON.parse(Input))).toMatchObject([{ seat: 1, onDemand: true }]);
    const alarm = only(template, 'AWS::CloudWatch::Alarm', 'NodesThrottled');
    expect(alarm.Properties.Dimensions).toMatchObject([
      { Value: { Ref: only(template, 'AWS::Lambda::Function', 'Nodes').id } },
    ]);
    expect(JSON.stringify(only(template, 'AWS::CloudWatch::Dashboard'))).toContain(alarm.id);
  });

  it('have an alarm on failing for minutes, since that keeps a router awake even when no work waits', () => {
    const nodes = (laneway, stack) => new LambdaNodes(stack, 'Nodes', { laneway, endpoint: 'accounts', ...inline() });
    expect(only(synth({}, nodes), 'AWS::CloudWatch::Alarm', 'NodesFailing').Properties).toMatchObject({
      MetricName: 'Errors',
      EvaluationPeriods: 5,
      DatapointsToAlarm: 4,
    });
  });

  it('are warned of when two of one endpoint give their nodes the same names', () => {
    const stack = newStack();
    const laneway = new Laneway(stack, 'Bank', { config: CONFIG });
    for (const [id, name] of [['First'], ['Twin'], ['Named', 'other']])
      new LambdaNodes(stack, id, { laneway, endpoint: 'accounts', name, ...inline() });
    const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('the same names'));
    expect(warnings.map(({ id }) => id)).toEqual(['/Test/Twin']);
  });

  it('refuse counts that contradict each other, or that are not known at synth', () => {
    const stack = newStack();
    const laneway = new Laneway(stack, 'Bank', { config: CONFIG });
    const nodes = (id, counts) => () =>
      new LambdaNodes(stack, id, { laneway, endpoint: 'accounts', ...inline(), ...counts });
    expect(nodes('A', { count: 2, minCount: 0 })).toThrow('give either count or those');
    expect(nodes('B', { minCount: 2, maxCount: 1 })).toThrow('minCount: is 2, and maxCount is 1');
    expect(nodes('C', { maxCount: 257 })).toThrow('from 0 to 256');
    expect(nodes('E', { maxcount: 3 })).toThrow('maxcount: is not a prop; did you mean "maxCount"?');
    const maxCount = new CfnParameter(stack, 'Most', { type: 'Number' }).valueAsNumber;
    expect(nodes('D', { maxCount })).toThrow('maxCount: is known only at deploy time');
  });

  it('are warned of, as containers are, when together they can outnumber the lanes', () => {
    const stack = newStack();
    const endpoints = { fits: { lanes: 3 }, crowded: { lanes: 2 } };
    const laneway = new Laneway(stack, 'Bank', { config: { name: 'bank', endpoints } });
    const cluster = new Cluster(stack, 'Cluster');
    for (const endpoint of Object.keys(endpoints)) {
      new LambdaNodes(stack, `${endpoint}Nodes`, { laneway, endpoint, maxCount: 1, ...inline() });
      const taskDefinition = new FargateTaskDefinition(stack, `${endpoint}Task`);
      taskDefinition.addContainer('Node', { image: ContainerImage.fromRegistry('bank') });
      laneway.grantNode(taskDefinition.taskRole, endpoint);
      new FargateService(stack, `${endpoint}Service`, { cluster, taskDefinition }).autoScaleTaskCount({
        maxCapacity: 2,
      });
    }
    const warnings = Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('can have 3 nodes'));
    expect(warnings.map(({ id }) => id).sort()).toEqual(['/Test/crowdedNodes', '/Test/crowdedService']);
  });

  it("import the same from the context's stack in every forwarding mode, so that the mode can change", () => {
    const exportsOf = (forwarding) => {
      const app = newApp();
      const shared = new Stack(app, 'Shared');
      const laneway = new Laneway(shared, 'Bank', { config: { ...CONFIG, forwarding } });
      new LambdaNodes(new Stack(app, 'Service'), 'Nodes', { laneway, endpoint: 'accounts', ...inline() });
      return templateOf(shared).Outputs;
    };
    expect(exportsOf('leader')).toEqual(exportsOf('auto'));
  });

  it("can live in a stack of their own, which the context's does not depend on", () => {
    const app = newApp();
    const [shared, service] = [new Stack(app, 'Shared'), new Stack(app, 'Service')];
    const laneway = new Laneway(shared, 'Bank', { config: CONFIG });
    new LambdaNodes(service, 'Nodes', { laneway, endpoint: 'accounts', ...inline() });
    expect(resourcesOf(templateOf(service), 'Custom::LanewayShifts')).toHaveLength(1);
    expect([shared.dependencies, service.dependencies].map((stacks) => stacks.map(String))).toEqual([[], ['Shared']]);
  });
});
