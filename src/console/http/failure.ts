import type { Context } from 'hono'
import type { ContentfulStatusCode } from 'hono/utils/http-status'
import { isKeyfoldError, problemOf } from '../../base/errors.js'
import type { Failure } from '../views.js'

const STATUSES: Record<string, ContentfulStatusCode> = {
  TOKEN_REQUIRED: 401,
  FOREIGN_HOST: 403,
  FOREIGN_ORIGIN: 403,
  READ_ONLY: 403,
  NOT_FOUND: 404,
  TOPIC_NOT_FOUND: 404,
  BODY_TOO_LARGE: 413,
  UNEXPECTED: 500,
  BROKER_UNREACHABLE: 503,
  CONNECTION_LOST: 503,
  CONSOLE_BUSY: 503,
  CONSOLE_STOPPED: 503,
}

export function failureOf(error: unknown): Failure {
  if (isKeyfoldError(error)) return { code: error.code, message: error.problem, remedy: error.remedy }
  return { code: 'UNEXPECTED', message: problemOf(error), remedy: 'Try again, and report it if it stays.' }
}

export function answerFailure(error: unknown, c: Context): Response {
  const failure = failureOf(error)
  return c.json({ error: failure }, STATUSES[failure.code] ?? 400)
}
