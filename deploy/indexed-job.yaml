# Runs an iobench command on four nodes. It needs Kubernetes 1.29, and neither an operator nor a shared volume.
# Give it an image built from deploy/Dockerfile, and a secret with the storage's variables.
# docs/reference/clusters.md has the steps.
apiVersion: v1
kind: Service
metadata:
  name: iobench
spec:
  # This gives the first pod its name, iobench-0.iobench, from the moment that it has an address.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: iobench}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: iobench
spec:
  completionMode: Indexed
  # For another number of nodes, change these two and WORLD_SIZE.
  completions: 4
  parallelism: 4
  # A contract that is not met exits with 1. That must neither run it again nor delete the pod with the result.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels: {app: iobench}
    spec:
      subdomain: iobench
      restartPolicy: Never
      # Time to remove the test data, if the job is deleted while it runs.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: iobench}
      containers:
        - name: iobench
          image: &image iobench
          command: [iobench, validate, pre-contract, --gpus, "32", --target, "s3://my-bucket/trial"]
          workingDir: /results
          env:
            - {name: WORLD_SIZE, value: "4"}
            - name: RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - {name: MASTER_ADDR, value: iobench-0.iobench}
            - {name: MASTER_PORT, value: "29500"}
            # Only pods that know this can join.
            - name: IOBENCH_JOB_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
            # A new node must first pull the image.
            - {name: IOBENCH_START_TIMEOUT, value: 20min}
            - {name: HOME, value: /tmp}
          envFrom:
            - secretRef: {name: iobench-s3}
          resources:
            requests: {cpu: "16", memory: 32Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: results, mountPath: /results}
        # Keeps the first pod, and so its result, until the job is deleted.
        - name: result
          image: *image
          command: [sh, -c, '[ "$JOB_COMPLETION_INDEX" != 0 ] || { trap exit TERM; sleep infinity & wait; }']
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: results, mountPath: /results}
      volumes:
        - name: results
          emptyDir: {}
