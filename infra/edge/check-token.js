// The CloudFront Function on /v1/play/*. It checks a token as `Secrets::check` in shared/http/src/token.rs does, then
// moves it from the path to a header, so that all viewers of a video share one cache entry.
//
// Runtime 2.0 is ES 5.1 with some additions: no destructuring, spread, `for…of`, `?.` or `??`, and 10 KB in all.
// template.yaml declares the first three of these ahead of this text:
/* global SECRET, PREVIOUS_SECRET, PUBLIC_PLAYBACK, Buffer, require */

const crypto = require('crypto');

const TOKEN_HEADER = 'x-braidcast-token';
const NO_TOKEN = '-';
// Dot segments and escapes are refused, so that no later step can read another video out of the path.
const PLAY_PATH = /^\/v1\/play\/([^/]+)\/([\w-]+)((?:\/[^/.%\\][^/%\\]*)+)$/;
const JWT = /^([\w-]+)\.([\w-]+)\.([\w-]*)$/;
const TITLES = { 401: 'Unauthorized', 403: 'Forbidden', 404: 'Not Found' };

/** @param {{request: ViewerRequest}} event */
function handler(event) {
  const request = event.request;
  const path = PLAY_PATH.exec(request.uri);
  if (!path) return problem(404, 'there is no such route');
  const video = path[2];
  const offered = request.headers[TOKEN_HEADER];
  const token = path[1] === NO_TOKEN ? offered && offered.value : path[1];

  request.uri = `/v1/play/${NO_TOKEN}/${video}${path[3]}`;
  delete request.headers[TOKEN_HEADER];
  // A preflight carries no media and is never cached. Refusing it would hide the real answer from the player.
  if (PUBLIC_PLAYBACK === true || request.method === 'OPTIONS') return request;

  if (!token) return problem(401, 'this needs a token for the video');
  const refusal = check(token, video);
  if (refusal) return refusal;
  request.headers[TOKEN_HEADER] = { value: token };
  return request;
}

/**
 * Returns the response that refuses the token, or null if the token is valid.
 * @param {string} token
 * @param {string} video The video's key in base64url, as in the path.
 */
function check(token, video) {
  const parts = JWT.exec(token);
  const header = parts && decode(parts[1]);
  if (!parts || !header) return refuse('is not a JWT');

  const secret = secretNamed(header.kid);
  if (!secret) return refuse('names a key that this server does not have');
  const signature = crypto.createHmac('sha256', secret).update(`${parts[1]}.${parts[2]}`).digest('base64url');
  if (!isPlainHs256(header) || !equalInConstantTime(signature, parts[3])) {
    return refuse("is not signed with this server's secret and HS256");
  }

  const claims = decode(parts[2]);
  if (!claims || typeof claims.video !== 'string' || !isTime(claims.exp)) {
    return refuse('needs the claims `video` and `exp`');
  }
  const now = Math.floor(Date.now() / 1000);
  if (Math.round(claims.exp) < now) return refuse('has expired');
  const hasBegun = claims.nbf === undefined || (isTime(claims.nbf) && Math.round(claims.nbf) <= now);
  if (!hasBegun) return refuse('is not valid yet');
  if (Buffer.from(claims.video).toString('base64url') !== video) return problem(403, 'the token is for another video');
  return null;
}

// A token that names no key is checked against the current secret only.
/** @param {unknown} kid */
function secretNamed(kid) {
  if (kid === undefined || kid === null) return SECRET;
  /** @param {string} secret */
  const idOf = (secret) => crypto.createHash('sha256').update(secret).digest('hex').slice(0, 8);
  return [SECRET, PREVIOUS_SECRET].find((secret) => secret && idOf(secret) === kid);
}

// The only extension that the front accepts is RFC 7797's `b64`, at its default.
/** @param {Record<string, unknown>} header */
function isPlainHs256(header) {
  if (header.alg !== 'HS256') return false;
  if (header.crit === undefined || header.crit === null) return header.b64 === undefined || header.b64 === true;
  return JSON.stringify(header.crit) === '["b64"]' && header.b64 === true;
}

/** @param {unknown} seconds */
function isTime(seconds) {
  return typeof seconds === 'number' && seconds >= 0 && seconds < 2 ** 64;
}

/** @param {string} part */
function decode(part) {
  try {
    return JSON.parse(Buffer.from(part, 'base64url').toString());
    // eslint-disable-next-line no-unused-vars -- ES 5.1 needs the binding.
  } catch (error) {
    return null;
  }
}

/**
 * @param {string} expected
 * @param {string} offered
 */
function equalInConstantTime(expected, offered) {
  let difference = expected.length ^ offered.length;
  for (let i = 0; i < expected.length; i++) difference |= Number(expected.codePointAt(i)) ^ Number(offered.codePointAt(i));
  return difference === 0;
}

/** @param {string} why */
function refuse(why) {
  return problem(401, `the token ${why}`);
}

/**
 * @param {401 | 403 | 404} status
 * @param {string} detail
 */
function problem(status, detail) {
  /** @type {EdgeHeaders} */
  const headers = {
    'content-type': { value: 'application/problem+json' },
    'cache-control': { value: 'no-store' },
    'access-control-allow-origin': { value: '*' },
  };
  if (status === 401) headers['www-authenticate'] = { value: 'Bearer' };
  const body = JSON.stringify({ status: status, title: TITLES[status], detail: detail });
  return { statusCode: status, statusDescription: TITLES[status], headers: headers, body: { encoding: 'text', data: body } };
}
