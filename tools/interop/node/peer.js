// @ts-check
// A stock Node client and server that speaks the line protocol of ../process_test.go.
'use strict';

const readline = require('node:readline');
const grpc = require('@grpc/grpc-js');
const xds = require('@grpc/grpc-js-xds');

xds.register();

/**
 * @typedef {object} Call
 * @property {number} channel
 * @property {string} target
 * @property {string} method
 * @property {Record<string, string> | null} headers
 * @property {number} timeoutSeconds
 */

/**
 * @typedef {object} Serve
 * @property {string} address
 * @property {string} method
 * @property {string} response in base64
 */

const credentials = new xds.XdsChannelCredentials(grpc.credentials.createInsecure());

/** @type {Map<number, grpc.Client>} */
const channels = new Map();

/** @type {(bytes: Buffer) => Buffer} */
const raw = (bytes) => bytes;

/**
 * @param {number} id
 * @param {Call} call
 */
function startCall(id, call) {
  const client = channels.get(call.channel) ?? new grpc.Client(call.target, credentials);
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

/**
 * @param {number} id
 * @param {Serve} serve
 */
function startServer(id, serve) {
  const server = new xds.XdsServer();
  /** @type {grpc.handleUnaryCall<Buffer, Buffer>} */
  const answer = (_call, respond) => respond(null, Buffer.from(serve.response, 'base64'));
  server.register(serve.method, answer, raw, raw, 'unary');
  server.bindAsync(serve.address, new xds.XdsServerCredentials(grpc.ServerCredentials.createInsecure()), (error) => {
    if (error) {
      throw error;
    }
  });
  console.log(JSON.stringify({ id }));
}

readline
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    /** @type {{id: number, call: Call} | {id: number, serve: Serve}} */
    const command = JSON.parse(line);
    if ('serve' in command) {
      startServer(command.id, command.serve);
    } else {
      startCall(command.id, command.call);
    }
  })
  .on('close', () => process.exit());
