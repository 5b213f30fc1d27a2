import {
  GetEventSourceMappingCommand,
  InvokeCommand,
  LambdaClient,
  UpdateEventSourceMappingCommand,
} from '@aws-sdk/client-lambda';
import type { Functions } from '../ports';
import { clientSettings, toServiceError, type AwsOptions } from './call';

/** Only the prebuilt functions import this, so that nodes and clients need no client for Lambda. */
export function lambdaFunctions(options: AwsOptions = {}): Functions {
  const client = new LambdaClient(clientSettings(options, 'control'));
  const failed = (error: unknown): never => {
    throw toServiceError('Lambda', error);
  };
  return {
    async invoke(FunctionName, event) {
      const Payload = JSON.stringify(event);
      await client.send(new InvokeCommand({ FunctionName, InvocationType: 'Event', Payload })).catch(failed);
    },
    async mappingState(UUID) {
      const { State } = await client.send(new GetEventSourceMappingCommand({ UUID })).catch(failed);
      return State === 'Enabled' ? 'on' : State === 'Disabled' ? 'off' : 'switching';
    },
    async switchMapping(UUID, state) {
      await client.send(new UpdateEventSourceMappingCommand({ UUID, Enabled: state === 'on' })).catch(failed);
    },
  };
}
