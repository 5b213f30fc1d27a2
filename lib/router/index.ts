export { parallelForwarder } from './forwarding/parallel';
export { runRouter, type Router, type RouterOptions } from './router';
export { routerShifts, type RouterHost } from './shift';
