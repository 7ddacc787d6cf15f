// @ts-check
// A stock Node client that speaks the line protocol of ../process_test.go.
'use strict';

const readline = require('node:readline');
const grpc = require('@grpc/grpc-js');

require('@grpc/grpc-js-xds').register();

/**
 * @typedef {object} Call
 * @property {number} channel
 * @property {string} target
 * @property {string} method
 * @property {Record<string, string> | null} headers
 * @property {number} timeoutSeconds
 */

/** @type {Map<number, grpc.Client>} */
const channels = new Map();

/** @type {(bytes: Buffer) => Buffer} */
const raw = (bytes) => bytes;

/**
 * @param {number} id
 * @param {Call} call
 */
function startCall(id, call) {
  const client = channels.get(call.channel) ?? new grpc.Client(call.target, grpc.credentials.createInsecure());
  channels.set(call.channel, client);
  const metadata = new grpc.Metadata();
  for (const [name, value] of Object.entries(call.headers ?? {})) {
    metadata.set(name, value);
  }
  const deadline = Date.now() + call.timeoutSeconds * 1000;
  let setCookie = '';
  client
    .makeUnaryRequest(call.method, raw, raw, Buffer.alloc(0), metadata, { deadline }, (error, body) => {
      const reply = { id, code: error?.code ?? 0, message: error?.details, body: body?.toString('base64'), setCookie };
      console.log(JSON.stringify(reply));
    })
    .on('metadata', (headers) => {
      setCookie = headers.get('set-cookie').join();
    });
}

readline
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    /** @type {{id: number, call: Call}} */
    const command = JSON.parse(line);
    startCall(command.id, command.call);
  })
  .on('close', () => process.exit());
