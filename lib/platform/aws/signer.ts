import { createHmac, hash } from 'node:crypto';
import {
  ALGORITHM_IDENTIFIER,
  createScope,
  getCanonicalHeaders,
  getSigningKey,
  SignatureV4Base,
  type SignatureV4CryptoInit,
  type SignatureV4Init,
} from '@smithy/signature-v4';
import type { HeaderBag, HttpRequest, RequestSigner, RequestSigningArguments } from '@smithy/types';

/** A request's header names, which the SDK writes in either case, as the signature lists them. */
interface SignedNames {
  readonly names: readonly (readonly [lowerCase: string, given: string])[];
  readonly list: string;
}

/**
 * Makes the signature that the SDK's own signer does, for the requests that Laneway sends: each has its body in memory.
 * The SDK's works out the key, the date and the order of the headers afresh for each request, which is a sixth of a call's CPU.
 */
export class Signer extends SignatureV4Base implements RequestSigner {
  /** Tells the SDK that one signer can serve all of a client's requests. */
  static readonly initv = 2;

  private date = { second: 0, longDate: '', shortDate: '' };
  private key?: { readonly secret: string; readonly scope: string; readonly bytes: Uint8Array };
  private readonly signedNames = new Map<string, SignedNames>();

  constructor(init: SignatureV4Init & SignatureV4CryptoInit) {
    super(init);
  }

  async sign(request: HttpRequest, options: RequestSigningArguments = {}): Promise<HttpRequest> {
    const { signingDate = new Date(), signingService = this.service } = options;
    const credentials = await this.credentialProvider();
    this.validateResolvedCredentials(credentials);
    const region = options.signingRegion ?? (await this.regionProvider());
    const second = Math.floor(new Date(signingDate).getTime() / 1000);
    if (second !== this.date.second) this.date = { second, ...this.formatDate(second) };
    const { longDate, shortDate } = this.date;
    const scope = createScope(shortDate, region, signingService);
    let { key } = this;
    if (key?.scope !== scope || key.secret !== credentials.secretAccessKey) {
      const bytes = await getSigningKey(this.sha256, credentials, shortDate, region, signingService);
      this.key = key = { secret: credentials.secretAccessKey, scope, bytes };
    }

    // The SDK signs the same request again for a retry, so it is left as it is.
    const headers = Object.assign({}, request.headers);
    const bodyHash = hash('sha256', request.body as string | Uint8Array, 'hex');
    headers['x-amz-date'] = longDate;
    headers['x-amz-content-sha256'] = bodyHash;
    if (credentials.sessionToken) headers['x-amz-security-token'] = credentials.sessionToken;
    const { names, list } = this.signedNamesOf(headers);
    const canonical: HeaderBag = {};
    for (const [name, given] of names) canonical[name] = (headers[given] ?? '').replace(/[ \t\r\n]+/g, ' ').trim();
    const described = this.createCanonicalRequest(request, canonical, bodyHash);
    const toSign = `${ALGORITHM_IDENTIFIER}\n${longDate}\n${scope}\n${hash('sha256', described, 'hex')}`;
    const signature = createHmac('sha256', key.bytes).update(toSign).digest('hex');
    const credential = `${credentials.accessKeyId}/${scope}`;
    headers.authorization = `${ALGORITHM_IDENTIFIER} Credential=${credential}, SignedHeaders=${list}, Signature=${signature}`;
    return Object.assign(Object.create(Object.getPrototypeOf(request) as object) as HttpRequest, request, { headers });
  }

  private signedNamesOf(headers: HeaderBag): SignedNames {
    const given = Object.keys(headers);
    const shape = given.join();
    const known = this.signedNames.get(shape);
    if (known) return known;
    const lowerCase = Object.keys(getCanonicalHeaders({ headers } as HttpRequest)).sort();
    const names = lowerCase.map((name) => [name, given.findLast((one) => one.toLowerCase() === name) ?? name] as const);
    const made = { names, list: lowerCase.join(';') };
    this.signedNames.set(shape, made);
    return made;
  }
}
