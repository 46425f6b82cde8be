apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rbloupe
resources:
  - namespace.yaml
  - daemonset.yaml
images:
  # Set newName to where you pushed the image that `make image` builds. As it stands, the image
  # must already be on the nodes: a name with no host would be pulled from a stranger's account.
  - name: rbloupe
    newName: localhost/rbloupe
    newTag: 0.1.0
