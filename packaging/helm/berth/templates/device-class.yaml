apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.berth.dev}
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.berth.dev"}
