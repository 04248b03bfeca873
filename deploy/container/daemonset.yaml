# An agent on every KubeVirt node. Set the image and the aggregator's address, and make the key's secret:
#
#   kvmstat-agg enroll --host-group prod > agent.key
#   kubectl apply -f daemonset.yaml
#   kubectl -n kvmstat create secret generic kvmstat-agent --from-file=agent.key
apiVersion: v1
kind: Namespace
metadata:
  name: kvmstat
  labels:
    # For hostPID, the host paths and the capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kvmstat-agent
  namespace: kvmstat
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kvmstat-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kvmstat-agent
    spec:
      # Whatever its value: that turns "false" whenever virt-handler stops, while the VMs go on running.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubevirt.io/schedulable
                    operator: Exists
      tolerations:
        - operator: Exists
      # The kernel names a vCPU by its thread id on the host, which the agent looks up in /proc.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: agent
          image: kvmstat-agent
          args:
            - run
            - --aggregator=agg.example.com
            - --host=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON]
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
          volumeMounts:
            - name: key
              mountPath: /etc/kvmstat
              readOnly: true
            - name: spool
              mountPath: /var/lib/kvmstat-agent
            - name: tracefs
              mountPath: /sys/kernel/tracing
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
      volumes:
        - name: key
          secret:
            secretName: kvmstat-agent
            defaultMode: 0400
        # On the node, so that what is not yet acknowledged outlives the pod.
        - name: spool
          hostPath:
            path: /var/lib/kvmstat-agent
            type: DirectoryOrCreate
        - name: tracefs
          hostPath:
            path: /sys/kernel/tracing
            type: Directory
        # To name the cgroup whose quota or memory limit holds a VM back.
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
