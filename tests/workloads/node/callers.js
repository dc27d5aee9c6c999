// A small program whose every stack is known. Only compare() compares strings, in builtins that set
// up no frame. Run it with no inlining.
'use strict';
const words = Array.from({length: 8}, (_, i) => Buffer.from('x'.repeat(40) + (1000 + i)).toString());

function compare(a, b) {
  return a < b ? 1 : a === b ? 2 : 3;
}

function scan() {
  let sum = 0;
  for (let i = 1; i < words.length; i++) sum += compare(words[i], words[i - 1]);
  return sum;
}

function idle() {}

// Each callee pops its receiver. Whoever counts only the pushes is one word further off each time.
function row() {
  idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle();
  idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle(); idle();
}

function main(milliseconds, name = 'scan') {
  const action = {row, scan}[name];
  for (const end = Date.now() + milliseconds; Date.now() < end;)
    for (let i = 0; i < 1000; i++) action();
}

module.exports = main;
