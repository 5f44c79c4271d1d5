{{- $accounts := printf "system:serviceaccount:%s" .Release.Namespace -}}
# Agents do what an allocation says, so nobody else may write one, or let another pod in on it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-allocations}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceclaims/status]
        operations: [UPDATE]
  matchConditions:
    - name: not-the-scheduler
      expression: request.userInfo.username != "{{ $accounts }}:berth-scheduler"
    - name: allocated-by-berth
      expression: >-
        object.?status.allocation.devices.results.orValue([]).exists(it, it.driver == "gpu.berth.dev") ||
        object.?status.allocation.devices.config.orValue([]).exists(it, it.?opaque.driver.orValue("") == "gpu.berth.dev")
  validations:
    - expression: has(oldObject.status.allocation) && object.status.allocation == oldObject.status.allocation
      message: only Berth's scheduler allocates gpu.berth.dev; ask for a GPU in the pod's resources
      reason: Forbidden
    - expression: >-
        object.status.?reservedFor.orValue([]).all(it,
          oldObject.status.?reservedFor.orValue([]).exists(old, old.uid == it.uid))
      message: a claim on gpu.berth.dev serves only the pod that it was made for
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-slices}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == "{{ $accounts }}:berth-agent"
  variables:
    # A slice's driver and node cannot change.
    - name: slice
      expression: 'request.operation == "CREATE" ? object.spec : oldObject.spec'
    - name: nodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
  validations:
    - expression: >-
        variables.slice.driver == "gpu.berth.dev" && variables.slice.?nodeName.orValue("") in variables.nodes
      message: an agent may write only its own node's slice
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: berth-stops}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: an-agent
      expression: request.userInfo.username == "{{ $accounts }}:berth-agent"
  validations:
    - expression: >-
        has(oldObject.spec.resourceClaims) && oldObject.spec.?nodeName.orValue("") in
          request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: an agent may stop only pods that hold a claim on its own node
      reason: Forbidden
{{- range list "berth-allocations" "berth-slices" "berth-stops" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ . }}}
spec: {policyName: {{ . }}, validationActions: [Deny]}
{{- end }}
