# Needs the Kubeflow MPI Operator, an image built from deploy/Dockerfile, a secret with the AWS variables,
# and a claim for the results. Task 0, on the first worker, writes them.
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
              command: [mpiexec, -disable-auto-cleanup, -wdir, /results, -n, "4"]
              # Behind a shell, a task that is killed does not make mpiexec kill the rest.
              args: [sh, -c, "trap : USR1; iobench validate pre-contract --gpus 32 --target s3://my-bucket/trial; exit $?"]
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
