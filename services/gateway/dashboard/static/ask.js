// Asking the gateway, and no more often than need be.

const REST = 4; // Times as long as the last answer took, so that watching a busy cluster does not slow it down.
const POLL_MS = 1000;

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

export async function ask(path, parameters = {}) {
  const response = await fetch(`${path}?${query(parameters)}`).catch(() => null);
  if (!response) throw new Error("Berth does not answer");
  if (response.status === 401) throw new Error("Signed out: open the link that `berth ui` prints");
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.errors[0].message ?? response.statusText);
  return body;
}

const answers = new Map();

/** Asks again only if the question is another than last time, or is about the present and the log has grown. */
export async function current(log, path, parameters) {
  const question = JSON.stringify([parameters, parameters.at === "" ? log.seq : log.start]);
  if (answers.get(path)?.question !== question) answers.set(path, { question, answer: await ask(path, parameters) });
  return answers.get(path).answer;
}

/** Runs `work` over and over while the page is visible, and gives a function that cuts its rest short. */
export function keepDoing(work) {
  let hurried = false;
  let wake = () => {};
  (async () => {
    for (;;) {
      const began = performance.now();
      hurried = false;
      if (!document.hidden) await work();
      const rest = hurried ? 0 : Math.max(POLL_MS, REST * (performance.now() - began));
      await new Promise((resolve) => setTimeout((wake = resolve), rest));
    }
  })();
  return () => {
    hurried = true;
    wake();
  };
}
