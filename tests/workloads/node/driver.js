// Evaluates each line of its input, and answers with a line of JSON.
'use strict';
const cluster = require('cluster');
const fs = require('fs');
const threads = require('worker_threads');
const vm = require('vm');
const shapes = require('./shapes.js');
const wasm = require('./wasm.js');

const kept = [];

// Type-checks a few of TypeScript's own declaration files, with the library that they need.
function tsc(library) {
  const ts = require(`${library}/typescript.js`);
  const program = ts.createProgram([`${library}/lib.es2015.d.ts`, `${library}/typescript.d.ts`],
                                   {noEmit: true, lib: ['lib.es2020.d.ts'], types: []});
  kept[0] = program;
  return ts.getPreEmitDiagnostics(program).length;
}

// A loop in a script of its own, NAME.js.
function spinner(name) {
  return vm.runInThisContext(`(function ${name}(n) {
    let x = 1;
    for (let i = 0; i < n; i++) x = Math.imul(x, 1103515245) + i | 0;
    return x;
  })`, {filename: `${name}.js`});
}

const heavy = spinner('heavy'), light = spinner('light');

// Gives one of two equal functions three times the work.
function ratio(rounds) {
  for (let i = 0; i < 40 * rounds; i++) {
    heavy(150000);
    light(50000);
  }
}

// Gives one three times the CPU time, which holds however the processor's speed varies. Each turn
// lasts many sampling periods, so that sampling adds no noise.
function timedRatio(rounds, turn = 10) {
  for (let i = 0; i < rounds; i++) {
    spend(heavy, 3 * turn);
    spend(light, turn);
  }
}

function spend(f, milliseconds) {
  const used = ({user, system} = process.cpuUsage()) => (user + system) / 1000;
  for (const end = used() + milliseconds; used() < end;) f(100000);
}

// Returns the monotonic clock's seconds before and after a call.
function during(f) {
  const before = process.hrtime.bigint();
  f();
  return [before, process.hrtime.bigint()].map((time) => Number(time) / 1e9);
}

function markClock() {
  return during(() => new vm.Script('0', {filename: 'clock.js'}));
}

// Stops this process when a background thread has compiled a function, and the main thread has not
// installed the code. Returns the function's name. It needs --allow-natives-syntax.
function stopBeforeInstalling() {
  // V8 installs code when a JavaScript function is entered, and process._kill() is native.
  const attempt = new Function('f', 'kill', 'pid', 'signal', `
    %PrepareFunctionForOptimization(f);
    f(9), f(9);
    %OptimizeFunctionOnNextCall(f, 'concurrent');
    f(0);
    %WaitForBackgroundOptimization();
    if (%ActiveTierIsMaglev(f)) return false;
    kill(pid, signal);
    %FinalizeOptimization();
    return true;`);
  for (let i = 0; ; i++) {
    const f = spinner(`pending${i}`);
    if (attempt(f, process._kill, process.pid, require('os').constants.signals.SIGSTOP))
      return f.name;
  }
}

// Compiles functions of many sizes, and keeps every third so that code pages are left with holes.
let serial = 0;
function churn(count, keep = true) {
  for (let i = 0; i < count; i++, serial++) {
    const name = `${keep && i % 3 === 0 ? 'kept' : 'dropped'}${serial}`;
    const body = 'x += a.length;'.repeat(1 + serial % 20);
    const source = `${'\n'.repeat(serial % 7)}(function ${name}(a) { let x = 0; ${body} return x; })`;
    const f = vm.runInThisContext(source, {filename: `${name}.js`});
    for (let j = 0; j < 30; j++) f('abc');
    if (name.startsWith('kept')) kept.push(f);
  }
}

// A full collection, from a task of its own. Under a call to gc(), whatever a word on the stack seems
// to point to stays alive and in place.
function collect() {
  return gc({type: 'major', execution: 'async'});
}

function grow(megabytes) {
  while (process.memoryUsage().heapUsed < megabytes * 2 ** 20)
    kept.push(Array.from({length: 500}, (_, i) => new Array(1000).fill(kept)));
}

// Resolves once the new thread or process has run `code`. It then stays.
function worker(code) {
  const thread = new threads.Worker(__filename, {workerData: code});
  kept.push(thread);
  thread.unref();
  return new Promise((resolve) => thread.once('message', resolve));
}

function child(code) {
  return new Promise((resolve) => cluster.fork({CODE: code}).once('message', resolve));
}

async function serve() {
  console.log('ready');
  for await (const line of require('readline').createInterface({input: process.stdin}))
    console.log(JSON.stringify(await eval(line) ?? null));
  process.exit(0);
}

if (!threads.isMainThread) {
  eval(threads.workerData);
  threads.parentPort.on('message', () => {}).postMessage(threads.threadId);
} else if (cluster.isWorker) {
  eval(process.env.CODE);
  process.send(process.pid);
} else {
  serve();
}
