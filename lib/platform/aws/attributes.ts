import { isBinary, type Attribute, type Attributes } from '../../protocol/message';
import { base64In } from './plain-json';

interface SdkAttribute {
  DataType: string | undefined;
  StringValue?: string;
  BinaryValue?: Uint8Array;
}

/** `toBytes` gives a binary value in the form that the client's protocol takes. */
export function toSdkAttributes(
  attributes: Attributes | undefined,
  toBytes = (base64: string): Uint8Array => Buffer.from(base64, 'base64'),
): Record<string, SdkAttribute> | undefined {
  if (!attributes) return undefined;
  const entries = Object.entries(attributes).map(([name, attribute]): [string, SdkAttribute] => [
    name,
    isBinary(attribute)
      ? { DataType: attribute.type, BinaryValue: toBytes(attribute.value) }
      : { DataType: attribute.type, StringValue: attribute.value },
  ]);
  return Object.fromEntries(entries);
}

export function fromSdkAttributes(attributes: Record<string, SdkAttribute> = {}): Attributes {
  const entries = Object.entries(attributes).map(([name, attribute]): [string, Attribute] => [
    name,
    { type: attribute.DataType ?? 'String', value: attribute.StringValue ?? base64In(attribute.BinaryValue) },
  ]);
  return Object.fromEntries(entries);
}
