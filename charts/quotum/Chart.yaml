apiVersion: v2
name: quotum
description: A GPU capacity control plane for Kubernetes
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
