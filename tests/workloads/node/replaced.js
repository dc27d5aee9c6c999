// Each call of loop() starts in a lower tier, and goes on in code that replaces it on the stack.
// Run it with --allow-natives-syntax, and with no other way up to the top tier.
'use strict';
const [prepare, replace] = ['PrepareFunctionForOptimization(f)', 'OptimizeOsr(1)'].map(
    (call) => new Function('f', `%${call}`));

function loop(step) {
  for (let i = 0; i < 3; i++) step();
}

function idle() {}

function main(milliseconds) {
  for (const end = Date.now() + milliseconds; Date.now() < end;)
    for (let i = 0; i < 1000; i++) loop(idle);
}

prepare(loop);
for (const step of [idle, () => {}, replace]) loop(step);

module.exports = main;
