// usage: node predict.mjs MODULE MODEL TABLE PREDICTIONS
// Fails unless the module gives, bit for bit, the numbers that the command wrote to PREDICTIONS.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const [module, model, table, predictions] = process.argv.slice(2).map((path) => readFileSync(path));
const { allocate, predict, memory } = (await WebAssembly.instantiate(module)).instance.exports;

function passIn(bytes) {
  const start = allocate(bytes.length);
  new Uint8Array(memory.buffer, start, bytes.length).set(bytes);
  return [start, bytes.length];
}

const rows = predictions.toString().trim().split("\n").slice(1).map((line) => line.split(","));
const expected = rows.flatMap((cells) => (cells.length > 1 ? cells.slice(1) : cells)).map(Number);
const start = predict(...passIn(model), ...passIn(table));
assert.ok(expected.length > 0);
assert.deepEqual([...new Float64Array(memory.buffer, start, expected.length)], expected);
