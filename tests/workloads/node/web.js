// An HTTP server at the given port.
'use strict';
const crypto = require('crypto');
const http = require('http');

module.exports = port => new Promise(resolve => {
  http.createServer((request, response) => {
    const text = JSON.stringify({path: new URL(request.url, 'http://a').pathname, ...request.headers});
    response.setHeader('ETag', crypto.createHash('sha1').update(text).digest('base64'));
    response.end(text.replace(/[aeiou]+/g, found => found.toUpperCase()));
  }).listen(port, '127.0.0.1', resolve);
});
