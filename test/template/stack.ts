import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Account } from './account';
import { ACCOUNT, REGION } from './iam';
import { CUSTOM_RESOURCE, PROVIDERS } from './providers';

const PSEUDO = {
  'AWS::AccountId': ACCOUNT,
  'AWS::Region': REGION,
  'AWS::Partition': 'aws',
  'AWS::NoValue': undefined,
};

function referencesOf(value): string[] {
  if (typeof value !== 'object' || value === null) return [];
  const id = value.Ref ?? value['Fn::GetAtt']?.[0];
  return id ? [id] : Object.values(value).flatMap(referencesOf);
}

/** Each resource after those that it depends on, and otherwise in the reverse of the template's order. */
function ordered(resources): string[] {
  const done = new Set<string>();
  const visit = (id: string, path: string[]) => {
    if (path.includes(id)) throw new Error(`a cycle: ${[...path, id].join(' > ')}`);
    if (done.has(id) || id in PSEUDO) return;
    const { DependsOn = [], Properties } = resources[id];
    for (const other of [DependsOn, referencesOf(Properties)].flat()) visit(other, [...path, id]);
    done.add(id);
  };
  for (const id of Object.keys(resources).reverse()) visit(id, []);
  return [...done];
}

function providerOf(type: string) {
  const provider = type.startsWith('Custom::Laneway') ? CUSTOM_RESOURCE : PROVIDERS[type];
  if (!provider) throw new Error(`the test cannot deploy a ${type}`);
  return provider;
}

/** CloudFormation, for one stack. */
export class DeployedStack {
  /** By logical id, in the order of the last deploy. */
  readonly resources = new Map();
  private outputs = {};

  constructor(
    private readonly account: Account,
    private readonly name: string,
  ) {}

  /** Creates or updates the stack from a cloud assembly. To deploy an earlier one is to roll back. */
  async deploy(assembly: string) {
    const template = JSON.parse(readFileSync(join(assembly, `${this.name}.template.json`), 'utf8'));
    for (const id of ordered(template.Resources)) {
      const { Type: type, Properties = {}, DeletionPolicy } = template.Resources[id];
      const before = this.resources.get(id);
      const name = `${this.name}-${id.slice(0, 40)}-${randomBytes(6).toString('hex').toUpperCase()}`;
      const request = { account: this.account, assembly, id, type, name, properties: this.resolve(Properties) };
      const made = before ? before.made : await providerOf(type).create(request);
      if (before && !isDeepStrictEqual(before.properties, request.properties)) {
        if (!providerOf(type).update) throw new Error(`the deploy changes ${id}, which should stay as it is`);
        await providerOf(type).update({ ...request, made, old: before.properties });
      }
      this.resources.delete(id);
      this.resources.set(id, { ...request, made, retained: DeletionPolicy === 'Retain' });
    }
    this.outputs = this.resolve(template.Outputs);
    await this.remove([...this.resources.keys()].filter((id) => !template.Resources[id]));
  }

  destroy() {
    return this.remove([...this.resources.keys()]);
  }

  output(start: string): string {
    return Object.entries(this.outputs).find(([id]) => id.startsWith(start))[1].Value;
  }

  all(type: string) {
    return [...this.resources.values()].filter((resource) => resource.type === type);
  }

  find(type: string, start: string) {
    const found = this.all(type).find(({ id }) => id.startsWith(start));
    if (!found) throw new Error(`the stack has no ${type} whose id starts with ${start}`);
    return found;
  }

  function(start: string) {
    return this.account.functions.get(this.find('AWS::Lambda::Function', start).made.Arn);
  }

  /** What a client needs to reach the stack's context under one of its roles. */
  as(role: string) {
    return { context: this.output('StoryContext'), aws: this.account.optionsOf(this.find('AWS::IAM::Role', role).id) };
  }

  private async remove(ids: string[]) {
    for (const id of ids.reverse()) {
      const resource = this.resources.get(id);
      if (!resource.retained) await providerOf(resource.type).delete?.(resource);
      this.resources.delete(id);
    }
  }

  private resolve(value) {
    if (Array.isArray(value)) return value.map((each) => this.resolve(each));
    if (typeof value !== 'object' || value === null) return value;
    const [[name, argument] = []] = Object.entries(value);
    if (name === 'Ref') return argument in PSEUDO ? PSEUDO[argument] : this.attribute(argument, 'Ref');
    if (name === 'Fn::GetAtt') return this.attribute(...argument);
    if (name === 'Fn::Join') return this.resolve(argument[1]).join(argument[0]);
    if (name === 'Fn::Sub') return argument.replace(/\$\{(.+?)\}/g, (_all, Ref) => this.resolve({ Ref }));
    if (name?.startsWith('Fn::')) throw new Error(`the test does not know ${name}`);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, this.resolve(each)]));
  }

  private attribute(id: string, name: string) {
    const value = this.resources.get(id).made?.[name];
    if (value === undefined) throw new Error(`${id} has no ${name}`);
    return value;
  }
}
