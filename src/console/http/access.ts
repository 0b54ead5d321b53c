// Who may talk to the HTTP port: other web pages never, and other machines only with the token.
import { createHash, timingSafeEqual } from 'node:crypto'
import type { MiddlewareHandler } from 'hono'
import { secureHeaders } from 'hono/secure-headers'
import { KeyfoldError } from '../../base/errors.js'
import { isLoopbackName } from './loopback.js'

const SELF = ["'self'"]
const NONE = ["'none'"]

export const pagePolicy: MiddlewareHandler = secureHeaders({
  xFrameOptions: 'DENY',
  // It would bind every other port of the same host too.
  strictTransportSecurity: false,
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
    requireTrustedTypesFor: ["'script'"],
  },
})

/** A web page can point its own name at 127.0.0.1. Where there is a token, that gains it nothing, so any name will do. */
export const loopbackHostOnly: MiddlewareHandler = (c, next) => {
  if (isLoopbackName(new URL(c.req.url).hostname)) return next()
  throw new KeyfoldError('FOREIGN_HOST', {
    message: 'Without a token, this port answers only under a loopback name.',
    remedy: 'Use 127.0.0.1 or localhost, or start it with a token.',
  })
}

/** Browsers say where a request comes from, and let no other site send JSON without asking first. */
export const sameOriginOnly: MiddlewareHandler = (c, next) => {
  const { origin, host, 'sec-fetch-site': site = 'none', 'content-type': type = '' } = c.req.header()
  const isOwnOrigin = origin === undefined || origin === `http://${host}` || origin === `https://${host}`
  const isFormProof = ['GET', 'HEAD'].includes(c.req.method) || /^application\/json(;|$)/i.test(type)
  if (isOwnOrigin && isFormProof && ['same-origin', 'none'].includes(site)) return next()
  throw new KeyfoldError('FOREIGN_ORIGIN', {
    message: "The request did not come from the console's own page.",
    remedy: 'Open the console itself. A proxy in front of it must pass the Host header on.',
  })
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest()

/** A header and no cookie, since a browser would hand a cookie to every port of the host. */
export function tokenOnly(token: string): MiddlewareHandler {
  const expected = digestOf(token)
  return (c, next) => {
    const given = /^Bearer (.+)$/i.exec(c.req.header('authorization') ?? '')?.[1] ?? ''
    if (timingSafeEqual(digestOf(given), expected)) return next()
    c.header('WWW-Authenticate', 'Bearer')
    throw new KeyfoldError('TOKEN_REQUIRED', {
      message: given ? 'That is not the token.' : 'This port needs a token.',
      remedy: 'Give the one in KEYFOLD_TOKEN or --token-file, or else in the file "token" in the data folder.',
    })
  }
}
