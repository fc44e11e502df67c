apiVersion: apps/v1
kind: Deployment
metadata:
  name: flowwarden-console
  labels: &labels
    app.kubernetes.io/name: flowwarden
    app.kubernetes.io/component: console
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flowwarden
          image: flowwarden
          args: [ui]
          envFrom:
            - configMapRef: {name: flowwarden}
          env:
            - {name: FLOWWARDEN_CONSOLE, value: "0.0.0.0:9460"}
            - {name: FLOWWARDEN_CONSOLE_TOKEN_FILE, value: /run/secrets/console/token}
          ports:
            - {name: http, containerPort: 9460}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /run/secrets/console, readOnly: true}
            - {name: state, mountPath: /var/lib/flowwarden}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: flowwarden-console, defaultMode: 0440}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: flowwarden-console
  labels: &labels
    app.kubernetes.io/name: flowwarden
    app.kubernetes.io/component: console
spec:
  selector: *labels
  ports:
    - {name: http, port: 9460, targetPort: http}
