import { createContext } from 'preact'
import { useContext } from 'preact/hooks'
import type { ClusterView } from '../views.js'

export interface Session extends ClusterView {
  /** Says what an action did. */
  announce(message: string): void
}

export const SessionContext = createContext({} as Session)

export const useSession = (): Session => useContext(SessionContext)
