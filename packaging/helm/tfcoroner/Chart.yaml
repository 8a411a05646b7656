apiVersion: v2
name: tfcoroner
description: Finds out why Terraform, OpenTofu or a provider died on each node.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
