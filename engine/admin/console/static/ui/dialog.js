// Asks before doing something that is hard to take back.
import { h } from "./dom.js";
import { form, submit } from "./form.js";
import { button } from "./parts.js";
import { toast } from "./states.js";

/**
 * Stays open, with the error, if act fails.
 * @param {{title: string, detail: string, verb: string, danger?: boolean, inputs?: import("./dom.js").Child}} question
 * @param {(values: import("./form.js").Values) => Promise<unknown>} act
 */
export function ask({ title, detail, verb, danger, inputs }, act) {
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("h2", { id: "question" }, title), h("p", {}, detail));
  /** @param {import("./form.js").Values} values */
  async function confirm(values) {
    cancel.disabled = true;
    try {
      await act(values);
      dialog.close();
    } catch (error) {
      if (dialog.open) throw error;
      toast(error);
    } finally {
      cancel.disabled = false;
    }
  }
  const cancel = button("Cancel", () => dialog.close());
  dialog.append(form(title, confirm, inputs, [cancel, submit(verb, danger ? "danger" : "primary")]));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
