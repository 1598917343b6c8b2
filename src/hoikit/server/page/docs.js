// Each operation of the server's own schema, with a form that tries it.
import { $, add, request } from "./common.js";

const { paths, components } = await (await request("openapi.json")).json();

function addField(form, name, field, required) {
  const { type } = field.anyOf?.[0] ?? field, label = add(form, "label");
  const hint = `${field.description}${type === "array" ? " One a line." : ""}${required ? "" : " Optional."}`;
  add(label, "span", {}, `${name}: ${hint}`);
  const kinds = { number: { type: "number", step: "any" }, string: { type: "file" } };
  add(label, type === "array" ? "textarea" : "input", { name, ...kinds[type] }).required = required;
}

for (const [path, methods] of Object.entries(paths)) {
  for (const [method, { description, requestBody, responses }] of Object.entries(methods)) {
    const form = add($("operations"), "form");
    add(form, "h2", {}, `${method.toUpperCase()} ${path}`);
    add(form, "p", {}, description);
    const reference = Object.values(requestBody?.content ?? {})[0]?.schema.$ref;
    const { properties = {}, required = [] } = components.schemas[reference?.split("/").pop()] ?? {};
    for (const [name, field] of Object.entries(properties)) addField(form, name, field, required.includes(name));
    const list = add(form, "ul", { class: "muted" });
    for (const [code, each] of Object.entries(responses)) add(list, "li", {}, `${code}: ${each.description}`);
    add(form, "button", { class: "primary" }, "Send");
    const answer = add(form, "pre", { hidden: "", role: "status" });
    form.onsubmit = async (event) => {
      event.preventDefault();
      const body = new FormData();
      for (const [name, value] of new FormData(form)) {
        for (const each of value.split?.("\n").filter((line) => line.trim()) ?? [value]) body.append(name, each);
      }
      answer.textContent = await request(path.slice(1), reference ? { method: "POST", body } : {})
        .then((response) => response.text(), (error) => error.message);
      answer.hidden = false;
    };
  }
}
