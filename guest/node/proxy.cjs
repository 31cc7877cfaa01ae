// Sends `fetch` through the proxy that the environment names, which node 20 does not do by itself.
const plain = globalThis.fetch;
let isRouted = false;

function route() {
  isRouted = true;
  let undici;
  try {
    undici = require("/usr/share/nodejs/undici");
  } catch {
    return; // Another image's node, which NODE_USE_ENV_PROXY serves from version 22.21.
  }
  const { emitWarning } = process;
  process.emitWarning = () => {}; // It calls itself experimental.
  try {
    undici.setGlobalDispatcher(new undici.EnvHttpProxyAgent());
  } finally {
    process.emitWarning = emitWarning;
  }
}

// undici drops the proxy's own words.
function explain(error, resource) {
  for (let cause = error; cause; cause = cause.cause) {
    if (/^Proxy response \(403\)/.test(cause.message)) {
      const { host } = new URL(resource.url ?? resource);
      error.message += `: rung denied ${host}; --allow-net ${host} would grant it`;
      break;
    }
  }
  throw error;
}

if (plain) {
  globalThis.fetch = function fetch(resource, options) {
    if (!isRouted) route();
    return plain(resource, options).catch((error) => explain(error, resource));
  };
}
