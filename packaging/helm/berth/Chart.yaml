apiVersion: v2
name: berth
description: Gives each pod exactly the GPU it needs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
