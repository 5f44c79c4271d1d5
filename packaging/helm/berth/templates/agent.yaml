{{- $labels := include "berth.selector" "agent" -}}
{{- $paths := dict
  "registry" "/var/lib/kubelet/plugins_registry"
  "cdi" "/var/run/cdi"
  "state" "/var/lib/berth-agent"
-}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-agent, namespace: {{ quote .Release.Namespace }}}
spec:
  selector:
    matchLabels: {{ $labels }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "berth.placement" (list . "agent") | nindent 6 }}
      nodeSelector: {{ merge (dict "berth.dev/enabled" "true") .Values.agent.nodeSelector | toJson }}
      hostPID: true
      hostNetwork: true
      containers:
        - name: agent
          {{- include "berth.image" . | nindent 10 }}
          command: [berth, agent]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources: {{ toJson .Values.agent.resources }}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            {{- range $name, $path := $paths }}
            - {name: {{ $name }}, mountPath: {{ $path }}}
            {{- end }}
      volumes:
        {{- range $name, $path := $paths }}
        - name: {{ $name }}
          hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
        {{- end }}
