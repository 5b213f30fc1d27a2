import { lambdaNode } from 'laneway/node';
import { payments } from './payments';
import { httpProvider } from './provider';

const { PROVIDER_URL } = process.env;
if (!PROVIDER_URL) throw new Error("PROVIDER_URL is not set; give it the address of the payment provider's API");

export const handler = lambdaNode(payments(httpProvider(PROVIDER_URL)));
