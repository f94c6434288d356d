# Needs the Kubeflow MPI Operator, an image built from deploy/Dockerfile, and a secret with the storage's variables.
# Task 0, on the first worker, writes the results to this claim, which stays when the MPIJob is deleted.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: iobench-results
spec:
  # Every pod mounts it. Name a storageClassName if the default class cannot be shared.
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
      # By default the operator starts a launcher again that exits with 1, as for a contract that is not met.
      restartPolicy: Never
      template:
        spec:
          # Time to remove the test data, if the job is deleted while it runs.
          terminationGracePeriodSeconds: 300
          containers:
            - name: launcher
              image: &image iobench
              workingDir: /results
              # iobench hands these to the workers over ssh.
              envFrom:
                - secretRef: {name: iobench-s3}
              command: [sh, -c]
              args:
                - |
                  # A worker can be ready before DNS knows its name.
                  for host in $(cut -d: -f1 /etc/mpi/hostfile); do
                    tries=0
                    until ssh-keyscan "$host" >> /etc/ssh/ssh_known_hosts 2> /dev/null; do
                      tries=$(expr "$tries" + 1)
                      [ "$tries" -lt 150 ] || { echo "$host did not answer in 5 minutes" >&2; exit 3; }
                      sleep 2
                    done
                  done
                  # No worker connects back, so the launcher's own name need not resolve.
                  exec iobench validate pre-contract --gpus 32 --target s3://my-bucket/trial --hostfile /etc/mpi/hostfile
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: iobench-results}
    Worker:
      replicas: 4
      template:
        metadata:
          labels: {app: iobench-worker}
        spec:
          terminationGracePeriodSeconds: 300
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app: iobench-worker}
          containers:
            - name: worker
              image: *image
              # The operator mounts its keys in a folder that all may write.
              command: [/usr/sbin/sshd, -De, -o, StrictModes=no]
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                requests: {cpu: "16", memory: 32Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: iobench-results}
