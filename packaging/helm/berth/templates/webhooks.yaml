{{- $namespace := .Release.Namespace }}
{{- /* An upgrade keeps the certificate. Delete the Secret first to get a new one. */}}
{{- $tls := (lookup "v1" "Secret" $namespace "berth-webhook").data }}
{{- if not $tls }}
{{- $host := printf "berth-webhook.%s.svc" $namespace }}
{{- $ca := genCA "berth-webhook" 3650 }}
{{- $own := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}

{{- define "berth.webhook" -}}
admissionReviewVersions: [v1]
clientConfig:
  caBundle: {{ get (index . 1) "ca.crt" }}
  service: {name: berth-webhook, namespace: {{ quote (index . 0) }}, path: {{ index . 2 }}}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: berth-webhook, namespace: {{ quote $namespace }}}
data: {{ toJson $tls }}
---
apiVersion: v1
kind: Service
metadata: {name: berth-webhook, namespace: {{ quote $namespace }}}
spec:
  selector: {{ include "berth.selector" "scheduler" }}
  ports:
    - {port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: berth}
webhooks:
  - name: pods.berth.dev
    {{- include "berth.webhook" (list $namespace $tls "/pods") | nindent 4 }}
    # A pod that got past could choose its own unit. Only pods with GPUs depend on the answer.
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchLabels: {berth.dev/enabled: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          object.metadata.?annotations.orValue({}).exists(name, name in
            ["gpu-memory", "gpu-fraction", "gpu-fraction-num-devices", "berth.dev/mig"]) ||
          object.spec.?resourceClaims.orValue([]).exists(it, it.name.startsWith("berth-unit-")) ||
          (object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([])).exists(container,
            container.?resources.limits.orValue({}).exists(name, container.resources.limits[name] != "0" && (
              name.startsWith("berth.dev/mig-") || name.startsWith("nvidia.com/mig-") || name in [
                "berth.dev/gpu", "berth.dev/gpu-memory", "berth.dev/gpu-percent",
                "nvidia.com/gpu", "nvidia.com/gpumem", "nvidia.com/gpumem-percentage",
                "volcano.sh/gpu-number", "volcano.sh/gpu-memory",
                "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory",
                "aliyun.com/gpu-mem"])))
  - name: gang-members.berth.dev
    {{- include "berth.webhook" (list $namespace $tls "/gang-members") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    namespaceSelector:
      matchLabels: {berth.dev/enabled: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    matchConditions:
      - name: another-schedulers
        expression: object.spec.?schedulerName.orValue("") != "berth"
      - name: in-a-gang
        expression: >-
          ["berth.dev/gang", "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name",
           "scheduling.volcano.sh/group-name"].exists(name,
            name in object.metadata.?labels.orValue({}) || name in object.metadata.?annotations.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: berth}
webhooks:
  - name: settings.berth.dev
    {{- include "berth.webhook" (list $namespace $tls "/settings") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
    matchConditions:
      - {name: the-settings, expression: request.name == "berth"}
  - name: namespaces.berth.dev
    {{- include "berth.webhook" (list $namespace $tls "/namespaces") | nindent 4 }}
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: the-unit-changes
        expression: >-
          object.?metadata.annotations[?"berth.dev/gpu-mem-unit"] != oldObject.?metadata.annotations[?"berth.dev/gpu-mem-unit"] ||
          object.?metadata.labels[?"berth.dev/gpu-mem-unit"] != oldObject.?metadata.labels[?"berth.dev/gpu-mem-unit"]
