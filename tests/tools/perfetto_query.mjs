// Loads a trace into Perfetto's trace processor and answers queries, as one JSON array.
//
// Usage: node perfetto_query.mjs WEB_UI_DIRECTORY TRACE SQL...
// Each query must select one column, of JSON text. The processor is the web UI's worker, so this
// stands in for the browser around it and speaks its protobuf RPC.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runInNewContext } from "node:vm";

const [directory, trace, ...queries] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const field = (number, bytes) =>
  Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);

/** The length-delimited fields at a path of field numbers. */
function find(message, [wanted, ...rest]) {
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : message[at++] - 128 + 128 * next());
  const found = [];
  while (at < message.length) {
    const [tag, value] = [next(), next()];
    if (tag % 8 === 0) continue;
    if (tag >> 3 === wanted) found.push(message.subarray(at, at + value));
    at += value;
  }
  return rest.length ? found.flatMap((inner) => find(inner, rest)) : found;
}

const worker = { location: { href: "" } };
runInNewContext(readFileSync(join(directory, "engine_bundle.js"), "utf8"), {
  self: worker,
  importScripts() {},
  XMLHttpRequest: class {
    response = readFileSync(join(directory, "trace_processor.wasm"));
    open() {}
    send() {}
  },
  ...{ console: { ...console, log: console.warn }, Uint8Array, TextDecoder, performance, crypto },
});
let replies = [];
const port = { postMessage: (bytes) => replies.push(bytes) };
worker.onmessage({ data: port });
await new Promise(setImmediate);

/** Requests are field 100 + method, and their results 200 + method with any error in field 2. */
function call(method, argument) {
  replies = [];
  const body = argument ? field(100 + method, argument) : Buffer.alloc(0);
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([2 * 8, method]), body])) });
  const stream = Buffer.concat(replies);
  const error = [...find(stream, [1, 5]), ...find(stream, [1, 200 + method, 2])].join("");
  if (error) throw new Error(error);
  return stream;
}

const [APPEND, FINALIZE, QUERY] = [1, 2, 3];
call(APPEND, readFileSync(trace));
call(FINALIZE);
const answers = queries.map((sql) => {
  const cells = find(call(QUERY, field(1, Buffer.from(sql))), [1, 200 + QUERY, 3, 5]).join("");
  return cells
    .split("\0")
    .slice(0, -1)
    .map((cell) => JSON.parse(cell));
});
console.log(JSON.stringify(answers));
