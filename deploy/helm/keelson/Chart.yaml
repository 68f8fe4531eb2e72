apiVersion: v2
name: keelson
description: Uniffle, NUMA scheduling, node lifecycle and secure Ray in one daemon
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.34.0-0"
