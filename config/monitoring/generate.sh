#!/bin/sh
# Wraps rules.yaml into the Prometheus operator's kind.
set -eu
cd "$(dirname "$0")"
{
  cat <<HEAD
# Code generated from rules.yaml by "make generate". DO NOT EDIT.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeseal
spec:
HEAD
  sed -e '/^#/d' -e 's/^./  &/' rules.yaml
} >prometheusrule.yaml
