// Asks for a token.
import { fill, h } from "../ui/dom.js";
import { form, input, submit } from "../ui/form.js";
import { brand } from "../ui/parts.js";
import { failure } from "../ui/states.js";

/** @param {(token: string) => Promise<void>} signIn @param {unknown} problem Why the last token did not do, if there was one. */
export function loginPage(signIn, problem) {
  const earlier = problem ? failure(problem) : null;
  const login = form(
    "Sign in",
    ({ token = "" }) => {
      earlier?.remove();
      return signIn(token);
    },
    input("Token", "token", { type: "password", required: true }),
    submit("Sign in"),
  );
  document.title = "Sign in · Ebb";
  fill(
    document.body,
    h(
      "main",
      { class: "login" },
      h(
        "div",
        { class: "card" },
        brand(),
        h("h1", {}, "Sign in to the console"),
        earlier,
        login,
        h(
          "p",
          { class: "muted" },
          "Use one of ",
          h("code", {}, "admin.tokens"),
          " in ",
          h("code", {}, "ebb.yaml"),
          ". It is kept in this tab only.",
        ),
      ),
    ),
  );
  login.querySelector("input")?.focus();
}
