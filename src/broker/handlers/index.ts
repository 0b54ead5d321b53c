import type { Handler } from '../handler.js'
import { produce } from './00-produce.js'
import { fetch } from './01-fetch.js'
import { listOffsets } from './02-list-offsets.js'
import { metadata } from './03-metadata.js'
import { findCoordinator } from './10-find-coordinator.js'
import { saslHandshake } from './17-sasl-handshake.js'
import { createTopics } from './19-create-topics.js'
import { deleteTopics } from './20-delete-topics.js'
import { deleteRecords } from './21-delete-records.js'
import { offsetForLeaderEpoch } from './23-offset-for-leader-epoch.js'
import { describeConfigs } from './32-describe-configs.js'
import { alterConfigs } from './33-alter-configs.js'
import { describeLogDirs } from './35-describe-log-dirs.js'
import { saslAuthenticate } from './36-sasl-authenticate.js'
import { createPartitions } from './37-create-partitions.js'
import { incrementalAlterConfigs } from './44-incremental-alter-configs.js'
import { describeCluster } from './60-describe-cluster.js'
import { listConfigResources } from './74-list-config-resources.js'
import { compactTopic } from './27500-compact-topic.js'
import { describeLog } from './27501-describe-log.js'

/** All but the coordinators' handlers and ApiVersions, which is derived from the rest. */
export const brokerHandlers: readonly Handler[] = [
  produce,
  fetch,
  listOffsets,
  metadata,
  findCoordinator,
  saslHandshake,
  createTopics,
  deleteTopics,
  deleteRecords,
  offsetForLeaderEpoch,
  describeConfigs,
  alterConfigs,
  describeLogDirs,
  saslAuthenticate,
  createPartitions,
  incrementalAlterConfigs,
  describeCluster,
  listConfigResources,
  compactTopic,
  describeLog,
]
