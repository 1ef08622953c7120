// The reader's choices, which outlast a reload. They are kept by their text, so a field is found again by its name.

import { $, html } from "./dom.js";

const CHOICES = ["layer", "x", "y", "monitor", "span", "period"];

function recall(id) {
  const option = [...$(id).options].find(({ text }) => text === sessionStorage.getItem(id));
  if (option) option.selected = true;
}

export function watchChoices(changed) {
  for (const id of CHOICES) {
    recall(id);
    $(id).addEventListener("change", () => {
      sessionStorage.setItem(id, $(id).selectedOptions[0].text);
      changed(id);
    });
  }
}

export function offerFields(fields) {
  const options = () => fields.map((name, at) => html("option", { value: at }, name));
  $("x").replaceChildren(...(fields.length > 2 ? [html("option", { value: "" }, "Projection")] : []), ...options());
  $("y").replaceChildren(...options());
  $("y").value = Math.min(1, fields.length - 1);
  $("x").hidden = fields.length < 2;
  ["x", "y"].forEach(recall);
}
