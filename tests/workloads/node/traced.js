// Spends time in spin() under many callers, and says which by V8's own stack traces.
'use strict';
const traces = new Set();
let microseconds = 0, state = 1;

function mix(x) {
  return Math.imul(Math.imul(x ^ x >>> 7, 31) ^ x >>> 11, 33) ^ x >>> 13; // the hottest line
}

function work(x) {
  for (let i = 0; i < 20000; i++) x = mix(x);
  return x;
}

function spin() {
  if (microseconds === 0) return;
  Error.stackTraceLimit = Infinity;
  traces.add(new Error().stack);
  const start = process.cpuUsage();
  for (let used = start; used.user + used.system < start.user + start.system + microseconds;) {
    state = work(state);
    used = process.cpuUsage();
  }
}

function inner(n) {
  spin(); /* é and 𝄞 are counted as V8 counts them. */
  if (n === 1)
    inner(0);
}

function middle(n) {
  if (n % 2 === 0)
    inner(0);
  else
    inner(1);
}

function outer(n) {
  middle(n);
  state += 100000; // Its operand needs a prefix.
  middle(n + 1);
}

// Runs the action, with so much time for each spin().
function trace(time, action) {
  traces.clear();
  microseconds = time;
  action();
  microseconds = 0;
  return [...traces];
}

// Has TypeScript's compiler call spin() from deep within.
function compile(library) {
  const ts = require(`${library}/typescript.js`);
  const options = {noEmit: true, lib: ['lib.es2020.d.ts'], types: []};
  const host = ts.createCompilerHost(options);
  const plain = host.getCanonicalFileName;
  let calls = 0;
  host.getCanonicalFileName = name => {
    if (++calls % 4 === 0) spin();
    return plain(name);
  };
  ts.createProgram([`${library}/lib.es2015.d.ts`], options, host);
}

module.exports = {compile, inner, middle, mix, outer, spin, trace, work};
