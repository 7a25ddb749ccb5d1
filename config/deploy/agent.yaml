apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeseal-agent
  namespace: nodeseal-system
  labels:
    app.kubernetes.io/name: nodeseal
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeseal
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeseal
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: nodeseal-agent
      priorityClassName: system-node-critical
      # The agent sees the host's files through /proc/1/root, and its kernel parameters through
      # these namespaces. It also has to run before the node has a pod network.
      hostPID: true
      hostNetwork: true
      hostIPC: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: nodeseal:dev
          args:
            - agent
            - --node-name=$(NODE_NAME)
            # These are ports of the node itself.
            - --metrics-addr=:9746
            - --health-addr=127.0.0.1:9747
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9746}
          startupProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 9747}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 9747}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: 9747}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
