import { lambdaNode } from 'laneway/node';
import { orders } from './orders';

export const handler = lambdaNode(orders);
