// Forms keep their own values, which are read when they are submitted. A body of a megabyte then costs nothing to type in.
import { Search } from 'lucide-react';
import { useId, type ComponentProps, type ReactNode } from 'react';
import { STRICT, syntaxProblem } from '../../../text/json';
import { filterBy, useParameter } from '../data/address';

/** A submitted form's values. A field that is missing or unchecked is empty. */
export type Values = (name: string) => string;

export function Form({ onValues, ...rest }: ComponentProps<'form'> & { readonly onValues: (value: Values) => void }) {
  return (
    <form
      {...rest}
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        onValues((name) => (data.get(name) as string | null) ?? '');
      }}
    />
  );
}

interface Labelled {
  readonly label: string;
  readonly hint?: string;
}

function Field({ label, hint, control }: Labelled & { readonly control: (id: string) => ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {control(id)}
      {hint && <small className="muted">{hint}</small>}
    </div>
  );
}

const AS_TYPED = { autoComplete: 'off', autoCapitalize: 'off', spellCheck: false };

type InputProps = Labelled & ComponentProps<'input'> & { readonly suggestions?: readonly string[] };

export function Input({ label, hint, suggestions, ...rest }: InputProps) {
  const control = (id: string) => (
    <>
      <input id={id} list={suggestions && `${id}-list`} {...AS_TYPED} {...rest} />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </>
  );
  return <Field {...{ label, hint, control }} />;
}

type SelectProps = Labelled &
  ComponentProps<'select'> & { readonly options: readonly string[]; readonly none?: string };

export function Select({ label, hint, options, none, ...rest }: SelectProps) {
  const control = (id: string) => (
    <select id={id} {...rest}>
      {none && <option value="">{none}</option>}
      {options.map((value) => (
        <option key={value} value={value}>
          {value}
        </option>
      ))}
    </select>
  );
  return <Field {...{ label, hint, control }} />;
}

export function Editor({ label, hint, ...rest }: Labelled & ComponentProps<'textarea'>) {
  return <Field {...{ label, hint }} control={(id) => <textarea id={id} rows={10} {...AS_TYPED} {...rest} />} />;
}

export const Checkbox = ({ children, ...rest }: ComponentProps<'input'>) => (
  <label className="checkbox">
    <input type="checkbox" {...rest} /> <span>{children}</span>
  </label>
);

/** Filters a view by the parameter `search`. */
export function SearchBox({ label }: { readonly label: string }) {
  const search = useParameter('search');
  return (
    <Form role="search" className="search" onValues={(value) => filterBy({ search: value('search').trim() })}>
      <Search />
      <input
        // Back changes the parameter, and the box must follow it without losing the focus.
        ref={(input) => void (input && input.dataset.shows !== (search ?? '') && show(input, search ?? ''))}
        type="search"
        name="search"
        aria-label={label}
        placeholder={label}
        onChange={(event) => search && !event.target.value && filterBy({ search: null })}
        {...AS_TYPED}
      />
    </Form>
  );
}

function show(input: HTMLInputElement, text: string): void {
  input.value = input.dataset.shows = text;
}

/** Returns the text as it is. Throws, naming the place, if it is not JSON. */
export function checkJson(text: string, what: string): string {
  const problem = syntaxProblem(text, STRICT);
  if (problem)
    throw new Error(`the ${what} is not JSON at line ${problem.line}, column ${problem.column}: ${problem.cause}`);
  return text;
}

/** The body of a form that has `BodyFields`. */
export const bodyOf = (value: Values) => (value('isText') ? value('body') : checkJson(value('body'), 'body'));

export function BodyFields({ body, rows = 12 }: { readonly body: string; readonly rows?: number }) {
  return (
    <>
      <Editor label="Body" name="body" defaultValue={body} rows={rows} required />
      <Checkbox name="isText" defaultChecked={syntaxProblem(body, STRICT) !== undefined}>
        The body need not be JSON
      </Checkbox>
    </>
  );
}
