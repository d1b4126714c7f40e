# Threadkeep on Kubernetes 1.27 or later. docs/how-to/production.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - api.yaml
  - worker.yaml
  - service.yaml
  - disruption-budgets.yaml
images:
  # Your own image, built from Threadkeep's with the project in it.
  - name: threadkeep
    newName: registry.example.com/my-agent
    newTag: "1"
# A change here gives the ConfigMap a new name, which rolls the pods.
configMapGenerator:
  - name: threadkeep
    literals:
      # Workers serve no API, so they must be told where it is. Notices link to it: give the public address.
      - THREADKEEP_PUBLIC_URL=http://threadkeep
      # If you raise it, raise the workers' terminationGracePeriodSeconds by as much.
      - THREADKEEP_DRAIN_TIMEOUT=20s
