// IAM's evaluation within one account, for the parts of the policy language that the templates use.

export const ACCOUNT = '000000000000';
export const REGION = 'us-east-1';

export interface Call {
  /** A role's ARN, or a service such as sns.amazonaws.com. */
  principal: string;
  action: string;
  resource: string;
  context: Record<string, string>;
}

/** One action on one resource under one condition: the least that a policy can give or lose. */
export interface Permission {
  effect: 'Allow' | 'Deny';
  principal: string;
  action: string;
  resource: string;
  conditions: [operator: string, key: string, values: string[]][];
}

const list = (value) => [value ?? []].flat();

function like(pattern: string, value: string) {
  if (!pattern.includes('*')) return pattern === value;
  const literals = pattern.split('*').map((text) => text.replace(/[^\w]/g, '\\$&'));
  return new RegExp(`^${literals.join('.*')}$`, 's').test(value);
}

const equal = (one: string, other: string) => one === other;
const OPERATORS = { StringEquals: equal, Bool: equal, ArnEquals: like, ArnLike: like, 'ForAllValues:StringLike': like };

/** Each partition that a statement names is a permission of its own. */
function splitConditions(condition = {}): Permission['conditions'][] {
  const all = Object.entries(condition).flatMap(([operator, keys]) => {
    if (!OPERATORS[operator]) throw new Error(`the test does not know the operator ${operator}`);
    return Object.entries(keys).map(([key, values]) => [operator, key, list(values).map(String)]);
  });
  const leading = all.find(([, key]) => key === 'dynamodb:LeadingKeys');
  if (!leading) return [all];
  return leading[2].map((value) => all.map((each) => (each === leading ? [each[0], each[1], [value]] : each)));
}

/** The permissions of a policy that is attached to `role`, or else to the resource `on`. */
export function permissionsOf({ Statement }, { role = undefined, on = undefined }): Permission[] {
  return Statement.flatMap(({ Effect, Principal, Action, Resource, Condition, Sid: _sid, ...unknown }) => {
    if (Object.keys(unknown).length > 0) throw new Error(`the test does not know ${Object.keys(unknown)}`);
    const principals = role ? [role] : Principal === '*' ? ['*'] : Object.values(Principal).flat();
    const resources = role ? list(Resource) : list(Resource).some((pattern) => like(pattern, on)) ? [on] : [];
    return principals.flatMap((principal) =>
      list(Action).flatMap((action) =>
        resources.flatMap((resource) =>
          splitConditions(Condition).map((conditions) => ({ effect: Effect, principal, action, resource, conditions })),
        ),
      ),
    );
  });
}

export function applies({ principal, action, resource, conditions }: Permission, call: Call): boolean {
  if (!like(principal, call.principal) || !like(action, call.action) || !like(resource, call.resource)) return false;
  return conditions.every(([operator, key, values]) =>
    key in call.context
      ? values.some((value) => OPERATORS[operator](value, call.context[key]))
      : operator.startsWith('ForAllValues:'),
  );
}

export function allows(permissions: Permission[], call: Call): boolean {
  const effects = permissions.filter((permission) => applies(permission, call)).map(({ effect }) => effect);
  return effects.includes('Allow') && !effects.includes('Deny');
}

/** What an account holds that decides a call, and the record of those made. */
export class Iam {
  /** By the logical id of the resource that gives them. */
  private readonly policies = new Map<string, Permission[]>();
  /** By ARN. */
  readonly resources = new Map<string, { tags?: Record<string, string>; key?: string }>();
  /** Every permission that there has been, and every call that was allowed, each once. */
  readonly granted = new Map<string, Permission>();
  readonly allowed = new Map<string, Call>();
  readonly denied: Call[] = [];
  /** Actions that are refused as any other, but are left out of `denied`. */
  readonly tolerated = new Set<string>();
  /** The verdicts under the present policies. Most calls repeat, and judging each anew would slow the gateway to a halt. */
  private readonly verdicts = new Map<string, boolean>();

  get permissions(): Permission[] {
    return [...this.policies.values()].flat();
  }

  attach(id: string, permissions: Permission[]) {
    this.policies.set(id, permissions);
    this.verdicts.clear();
    for (const permission of permissions) this.granted.set(JSON.stringify(permission), permission);
  }

  detach(id: string) {
    this.policies.delete(id);
    this.verdicts.clear();
  }

  /** Checks and records a call, with those to KMS that the service makes for it. */
  authorize(principal: string, action: string, resource: string, context = {}): boolean {
    const { tags = {}, key } = this.resources.get(resource) ?? {};
    const tagged = Object.fromEntries(Object.entries(tags).map(([name, value]) => [`aws:ResourceTag/${name}`, value]));
    const calls = [{ principal, action, resource, context: { ...context, ...tagged, 'aws:SecureTransport': 'true' } }];
    const via = { 'kms:ViaService': `${action.split(':')[0]}.${REGION}.amazonaws.com` };
    const source = 'aws:SourceArn' in context ? context : via;
    for (const use of key ? keyUses(action) : [])
      calls.push({ principal, action: use, resource: key, context: source });
    const refused = calls.filter((call) => !this.judge(call));
    this.denied.push(...refused.filter(({ action }) => !this.tolerated.has(action)));
    if (refused.length === 0) for (const call of calls) this.allowed.set(JSON.stringify(call), call);
    return refused.length === 0;
  }

  private judge(call: Call): boolean {
    const key = JSON.stringify(call);
    if (!this.verdicts.has(key)) this.verdicts.set(key, allows(this.permissions, call));
    return this.verdicts.get(key);
  }
}

function keyUses(action: string): string[] {
  if (action === 'sqs:SendMessage' || action === 'sns:Publish') return ['kms:GenerateDataKey', 'kms:Decrypt'];
  return action === 'sqs:ReceiveMessage' || action.startsWith('dynamodb:') ? ['kms:Decrypt'] : [];
}

export const arn = (service: string, name: string) =>
  `arn:aws:${service}:${service === 'iam' ? '' : REGION}:${ACCOUNT}:${name}`;
export const roleArn = (name: string) => arn('iam', `role/${name}`);
export const queueArn = (url: string) => arn('sqs', url.split('/').at(-1));
