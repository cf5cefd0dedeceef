// The CloudFront Function on every path but /v1/play/*. It passes on the host and path, which API Gateway alters.

/** @param {{request: ViewerRequest}} event */
function handler(event) {
  const request = event.request;
  // The API sees its own name as the host, and a stream's URLs must lead viewers to the CDN.
  request.headers['x-forwarded-host'] = request.headers.host;
  // API Gateway undoes a path's escapes, and then cuts it at the first question mark.
  request.headers['x-braidcast-path'] = { value: request.uri };
  request.uri = request.uri.replace(/%3f/gi, '_');
  return request;
}
