# Point your Ingress or Gateway here. It needs no sticky sessions.
apiVersion: v1
kind: Service
metadata:
  name: threadkeep
  labels:
    app.kubernetes.io/name: threadkeep
spec:
  selector:
    app.kubernetes.io/name: threadkeep
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 80, targetPort: http}
