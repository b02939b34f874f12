import { type ComponentProps, type ReactNode, type SubmitEvent, useId, useState } from "react";
import { messageOf } from "../../../usage/errors.ts";
import { Notice } from "./states.tsx";

/** The text of a form's field, without the spaces around it. */
export type FormText = (name: string) => string;

/** An error starts with its field's name. This marks that field, and words the error with its label. */
function pointAtField(form: HTMLFormElement, message: string): string {
  const name = message.split(" ")[0]!;
  const field = form.elements.namedItem(name);
  if (!(field instanceof HTMLInputElement)) return message;
  field.ariaInvalid = "true";
  field.focus();
  return (field.ariaLabel ?? field.labels![0]!.textContent) + message.slice(name.length);
}

interface FormProps {
  onSubmit: (text: FormText) => unknown;
  submit: string;
  isDangerous?: boolean;
  /** Shown before the submit button. */
  beside?: ReactNode;
  children: ReactNode;
}

export function Form({ onSubmit, submit, isDangerous, beside, children }: FormProps) {
  const [error, setError] = useState<string | null>(null);
  const [isBusy, setBusy] = useState(false);

  async function send(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    if (isBusy) return;
    const form = event.currentTarget;
    const values = new FormData(form);
    for (const field of form.elements) field.ariaInvalid = null;
    setError(null);
    setBusy(true);
    try {
      await onSubmit((name) => (values.get(name) as string).trim());
    } catch (failure) {
      setError(pointAtField(form, messageOf(failure)));
    }
    setBusy(false);
  }

  return (
    <form className="stack" autoComplete="off" onSubmit={send}>
      {children}
      {error && <Notice tone="danger">{error}</Notice>}
      <div className="form-actions">
        {beside}
        <button
          type="submit"
          className={`button ${isDangerous ? "danger" : "primary"}`}
          aria-disabled={isBusy}
        >
          {submit}
        </button>
      </div>
    </form>
  );
}

interface FieldProps extends ComponentProps<"input"> {
  label: string;
  hint?: string;
  suggestions?: readonly string[];
}

export function Field({ label, hint, suggestions, ...input }: FieldProps) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input id={id} list={suggestions && `${id}-list`} aria-describedby={hint && `${id}-hint`} {...input} />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function SelectField({ label, ...select }: ComponentProps<"select"> & { label: string }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} {...select} />
    </div>
  );
}
