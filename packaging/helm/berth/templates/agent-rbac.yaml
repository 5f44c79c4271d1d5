{{ include "berth.account" (list . "agent") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: berth-agent, namespace: {{ quote .Release.Namespace }}}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [berth], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-agent}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # A policy keeps each agent to its own node's slice.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [get, list, watch, create, update, patch, delete]}
