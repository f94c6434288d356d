# Needs the Kubeflow MPI Operator, an image built from deploy/Dockerfile, and a secret with the AWS variables.
# Task 0, on the first worker, writes the results to this claim, which stays when the MPIJob is deleted.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: iobench-results
spec:
  # Every worker mounts it. Name a storageClassName if the default class cannot be shared.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: iobench
spec:
  mpiImplementation: MPICH
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 0
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: iobench
              # mpiexec passes this environment on to every task.
              envFrom:
                - secretRef: {name: iobench-s3}
              command: [sh, -c]
              args:
                - |
                  # A worker can be ready before DNS knows its name.
                  for host in $(cut -d: -f1 /etc/mpi/hostfile); do
                    tries=0
                    until getent hosts "$host" > /dev/null; do
                      tries=$(expr "$tries" + 1)
                      [ "$tries" -lt 150 ] || { echo "$host did not resolve in 5 minutes" >&2; exit 1; }
                      sleep 2
                    done
                  done
                  # Behind a shell, a task that is killed does not make mpiexec kill the rest.
                  exec mpiexec -disable-auto-cleanup -wdir /results -n 4 sh -c \
                    'trap : USR1; iobench validate pre-contract --gpus 32 --target s3://my-bucket/trial; exit $?'
    Worker:
      replicas: 4
      template:
        metadata:
          labels: {app: iobench-worker}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app: iobench-worker}
          containers:
            - name: worker
              image: iobench
              command: [/usr/sbin/sshd, -De]
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                requests: {cpu: "16", memory: 32Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: iobench-results}
