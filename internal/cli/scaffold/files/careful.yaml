# yaml-language-server: $schema=../../.nodeseal/schema/nodeseal.json
# After the control plane, one worker tries a change for five minutes. Then a tenth go at a time.
apiVersion: nodeseal.io/v1alpha1
kind: ApplyGroup
metadata:
  name: workers
spec:
  canary: 1
  soak: 5m
  maxUnavailable: 10%
  # Drain and reboot only at night:
  # windows:
  #   - {cron: "0 1 * * *", duration: 4h, timeZone: UTC}
