// Runs one table of tokens through the CDN's check and through a running front, whose playback must not be public.
// Usage: node tests/edge/tokens.mjs BASE_URL VIDEO_KEY SECRET PREVIOUS_SECRET
// With `-` for BASE_URL, only the CDN's check is run.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { base64url } from 'jose';
import { tokenCases } from './cases.mjs';

const TOKEN_HEADER = 'x-braidcast-token';
/** CloudFront takes 10 KB, and the template adds two secrets of up to 512 characters. */
const MAX_SOURCE_BYTES = 10_000 - 1200;

const [baseUrl, video, secret, previousSecret] = process.argv.slice(2);
if (!previousSecret) {
  console.error('usage: node tests/edge/tokens.mjs BASE_URL VIDEO_KEY SECRET PREVIOUS_SECRET');
  process.exit(2);
}
const hasFront = baseUrl !== '-';
const readInfra = (/** @type {string} */ path) => readFileSync(new URL(`../../infra/${path}`, import.meta.url), 'utf8');
const source = readInfra('edge/check-token.js');
const settings = { SECRET: secret, PREVIOUS_SECRET: previousSecret, PUBLIC_PLAYBACK: false };

/** What the edge function returns: the request to pass on, or an answer with a `statusCode`. */
function edge(/** @type {string} */ uri, { method = 'GET', headers = {}, changed = {} } = {}) {
  const globals = { ...settings, ...changed, Buffer, require: createRequire(import.meta.url) };
  const handler = runInNewContext(`'use strict';\n${source}\nhandler`, globals);
  return handler({ version: '1.0', request: { method, uri, querystring: {}, headers: { ...headers }, cookies: {} } });
}

async function front(/** @type {string} */ path, headers = {}) {
  const response = await fetch(baseUrl + path, { headers });
  return { status: response.status, headers: response.headers, body: await response.text() };
}

/** Returns the part of a real media playlist's path that follows the video's key. */
async function learnTail() {
  const key = video.split('/').map(encodeURIComponent).join('/');
  const master = await front(`/v1/videos/${key}/master.m3u8`, { authorization: `Bearer ${secret}` });
  assert.equal(master.status, 200, master.body);
  const path = /\/play\/[^/]+\/([^/]+)\/([^\s"]+)/.exec(master.body);
  assert(path, 'the master playlist has no /v1/play/ path');
  assert.equal(path[1], base64url.encode(video));
  return path[2];
}

const tail = hasFront ? await learnTail() : 'edition/720/index.m3u8';
const playPath = (/** @type {string} */ token, key = video) => `/v1/play/${token}/${base64url.encode(key)}/${tail}`;
const cases = await tokenCases(video, secret, previousSecret);
const tokenNamed = (/** @type {string} */ name) => cases.find((each) => each.name === name)?.token ?? assert.fail(name);
const valid = tokenNamed('valid, with a key id');

for (const { name, status, token, missing } of cases) {
  const inPath = playPath(token, missing);
  const shared = playPath('-', missing);

  test(`edge: ${name}`, () => {
    for (const outcome of [edge(inPath), edge(shared, { headers: { [TOKEN_HEADER]: { value: token } } })]) {
      assert.equal(outcome.statusCode ?? 200, status);
      if (status === 200) {
        assert.equal(outcome.uri, shared);
        assert.equal(outcome.headers[TOKEN_HEADER].value, token);
      } else {
        assert.equal(JSON.parse(outcome.body.data).status, status);
        assert.equal(outcome.headers['cache-control'].value, 'no-store');
        assert.equal(outcome.headers['access-control-allow-origin'].value, '*');
      }
    }
  });

  // The second request has the token in a header, as the edge sends it. Anyone can send that to the front directly.
  test(`front: ${name}`, { skip: !hasFront }, async () => {
    for (const answer of [await front(inPath), await front(shared, { [TOKEN_HEADER]: token })]) {
      const expected = missing && status === 200 ? [404, 410] : [status];
      assert(expected.includes(answer.status), `expected ${expected.join(' or ')}, got ${answer.status}: ${answer.body}`);
      assert.match(answer.headers.get('cache-control') ?? '', answer.status === 200 ? /immutable/ : /no-store/);
    }
  });
}

test('front: what the CDN shares holds no token and suits any site', { skip: !hasFront }, async () => {
  const answer = await front(playPath('-'), { [TOKEN_HEADER]: valid });
  assert(!answer.body.includes(valid));
  assert.equal(answer.headers.get('access-control-allow-origin'), '*');
});

test("edge: the path's token wins over the header's", () => {
  assert.equal(edge(playPath('garbage'), { headers: { [TOKEN_HEADER]: { value: valid } } }).statusCode, 401);
  assert.equal(edge(playPath(valid), { headers: { [TOKEN_HEADER]: { value: 'garbage' } } }).headers[TOKEN_HEADER].value, valid);
});

test('edge: public playback and preflights need no token, and pass none on', () => {
  for (const options of [{ changed: { PUBLIC_PLAYBACK: true } }, { method: 'OPTIONS' }]) {
    for (const token of ['-', 'garbage', valid]) {
      const outcome = edge(playPath(token), options);
      assert.equal(outcome.uri, playPath('-'));
      assert.equal(outcome.headers[TOKEN_HEADER], undefined);
    }
  }
});

test('edge: a secret that is gone opens nothing', () => {
  assert.equal(edge(playPath(tokenNamed('the previous key')), { changed: { PREVIOUS_SECRET: '' } }).statusCode, 401);
  assert.equal(edge(playPath(tokenNamed('valid, without a key id')), { changed: { SECRET: '' } }).statusCode, 401);
});

test('edge: a path cannot lead out of its video', () => {
  const [own, other] = [`/v1/play/${valid}/${base64url.encode(video)}`, `${base64url.encode('other.mp4')}/${tail}`];
  for (const uri of [`${own}/../${other}`, `${own}/%2e%2e/${other}`, `${own}/a\\..\\..\\${other}`, `/${own}/${tail}`, own]) {
    assert.equal(edge(uri).statusCode, 404, uri);
  }
});

test('edge: the source fits CloudFront, and the template declares its settings', () => {
  assert(Buffer.byteLength(source) <= MAX_SOURCE_BYTES);
  const template = readInfra('template.yaml');
  assert.match(template, /^ +- INSERT edge\/check-token\.js$/m);
  for (const name of Object.keys(settings)) assert(template.includes(`const ${name} = `), name);
});

test('edge: other routes pass on their host and their path, and hide a question mark from API Gateway', () => {
  const request = { uri: '/v1/videos/why%3F%20100%25.mp4/info', headers: { host: { value: 'cdn.example' } } };
  const passed = runInNewContext(`${readInfra('edge/pass-request.js')}; handler(event)`, { event: { request } });
  assert.equal(passed.uri, '/v1/videos/why_%20100%25.mp4/info');
  assert.equal(passed.headers['x-braidcast-path'].value, '/v1/videos/why%3F%20100%25.mp4/info');
  assert.equal(passed.headers['x-forwarded-host'].value, 'cdn.example');
});
