/**
 * Makes `instanceof` know an error of this class from any installed copy of the package. A shared library of handlers, or
 * a bundle, often brings a copy of its own, whose classes are other objects.
 */
export function brand(Class: abstract new (...args: never) => Error, name: string): void {
  const mark = Symbol.for(`laneway.${name}`);
  Object.defineProperty(Class.prototype, mark, { value: true });
  Object.defineProperty(Class, Symbol.hasInstance, {
    value(this: unknown, value: unknown) {
      // A user's subclass inherits this method, and must still know only its own instances.
      if (this !== Class) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === 'object' && value !== null && mark in value;
    },
  });
}
