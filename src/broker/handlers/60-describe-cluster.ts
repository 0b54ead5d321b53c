import { Code } from '../../protocol/codes.js'
import { DescribeCluster } from '../../protocol/messages/cluster.js'
import { handler } from '../handler.js'
import { NODE_ID } from '../topics.js'

const BROKER_ENDPOINTS = 1

export const describeCluster = handler(DescribeCluster, ({ endpointType }, { logs, advertised }) =>
  endpointType === BROKER_ENDPOINTS
    ? { clusterId: logs.clusterId, controllerId: NODE_ID, brokers: [{ nodeId: NODE_ID, ...advertised }] }
    : { errorCode: Code.InvalidRequest, errorMessage: 'This broker has no controller endpoint.' },
)
