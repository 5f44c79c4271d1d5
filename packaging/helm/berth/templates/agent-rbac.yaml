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
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # Policies keep each agent to its own node's slice and pods.
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
