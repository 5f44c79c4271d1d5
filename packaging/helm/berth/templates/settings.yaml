apiVersion: v1
kind: ConfigMap
metadata: {name: berth, namespace: {{ quote .Release.Namespace }}}
data:
  berth.toml: {{ toJson .Values.settings }}
