import { AwsJson1_0Protocol } from '@aws-sdk/core/protocols';
import { collectBody } from '@smithy/core/protocols';
import type { HttpRequest, MetadataBearer } from '@smithy/types';

type Serializing = Parameters<AwsJson1_0Protocol['serializeRequest']>;
type Deserializing = Parameters<AwsJson1_0Protocol['deserializeResponse']>;

/**
 * The protocol of SQS and DynamoDB, without the SDK's walk through each request and reply by its schema. The calls that Laneway
 * makes are plain JSON already, except for bytes, which callers give and get as base64. Errors are left to the SDK.
 */
export class PlainJsonProtocol extends AwsJson1_0Protocol {
  override async serializeRequest(...[schema, input, context]: Serializing): Promise<HttpRequest> {
    const request = await super.serializeRequest(schema, {}, context);
    request.body = JSON.stringify(input);
    return request;
  }

  override async deserializeResponse<Output extends MetadataBearer>(
    ...[schema, context, response]: Deserializing
  ): Promise<Output> {
    if (response.statusCode >= 300) return super.deserializeResponse(schema, context, response);
    const { buffer, byteOffset, length } = await collectBody(response.body, context);
    const output = JSON.parse(Buffer.from(buffer, byteOffset, length).toString() || '{}') as Output;
    output.$metadata = this.deserializeMetadata(response);
    return output;
  }
}

/** The SDK's types still say bytes where this protocol has base64. */
export const asSdkBytes = (base64: string) => base64 as unknown as Uint8Array;
export const base64In = (bytes: Uint8Array | undefined) => (bytes ?? '') as string;
