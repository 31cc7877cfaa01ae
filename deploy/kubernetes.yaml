# Gateways and both kinds of worker, for a NATS with JetStream that you run.
#
#   kubectl create secret generic rung --from-literal=RUNG_CLUSTER=tls://USER:PASSWORD@nats:4222
#   kubectl label node NODE rung/kvm=true
apiVersion: v1
kind: Service
metadata: {name: rung}
spec:
  selector: {app: rung-gateway}
  ports: [{name: http, port: 7864}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rung-gateway}
spec:
  replicas: 2
  selector: {matchLabels: {app: rung-gateway}}
  template:
    metadata: {labels: {app: rung-gateway}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      containers:
        - name: gateway
          image: rung:0.1.0
          envFrom: [{secretRef: {name: rung}}]
          ports: [{containerPort: 7864}]
          livenessProbe: {httpGet: {path: /healthz, port: 7864}}
          readinessProbe: {httpGet: {path: /readyz, port: 7864}}
          resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rung-wasm}
spec:
  replicas: 2
  selector: {matchLabels: {app: rung-wasm}}
  template:
    metadata: {labels: {app: rung-wasm}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      containers:
        - name: worker
          image: rung:0.1.0
          args: [worker, --tiers=wasm, --max-running=16]
          envFrom: [{secretRef: {name: rung}}]
          resources: {requests: {cpu: 2}, limits: {memory: 12Gi}}
          # rung's jail makes user namespaces, which the runtime's usual profiles forbid.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: rung-vm}
spec:
  selector: {matchLabels: {app: rung-vm}}
  template:
    metadata: {labels: {app: rung-vm}}
    spec:
      nodeSelector: {rung/kvm: "true"}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          image: rung:0.1.0
          args: [worker, "--tiers=wasm,vm"]
          env: [{name: RUNG_HOME, value: /var/cache/rung}]
          envFrom: [{secretRef: {name: rung}}]
          # For /dev/kvm, and to build the VM's image. A device plugin and an imported cache would spare this.
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts: [{name: cache, mountPath: /var/cache/rung}]
      volumes:
        - {name: cache, hostPath: {path: /var/cache/rung, type: DirectoryOrCreate}}
