// Calls to the server. The token stays in this tab, and is never a cookie, so no other site can borrow it.

import { byId } from "./elements.js";

export async function call(name, body = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The console's server does not answer.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) askForToken(token ? "That token is wrong." : "");
  throw new Error(await response.text());
}

function askForToken(problem) {
  const dialog = byId("sign-in");
  if (dialog.open) return;
  dialog.querySelector(".error").textContent = problem;
  dialog.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", event.target.token.value.trim());
    location.reload();
  };
  dialog.showModal();
}
