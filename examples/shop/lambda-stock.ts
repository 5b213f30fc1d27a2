import { lambdaNode } from 'laneway/node';
import { stock } from './stock';

export const handler = lambdaNode(stock);
