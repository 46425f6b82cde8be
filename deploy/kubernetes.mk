# The container image and the tests of the DaemonSet. docs/kubernetes.md describes them.

IMAGE       ?= localhost/rbloupe:$(VERSION)
IMAGE_BUILD ?= docker build
KUBE_CACHE   = $(abspath $(CACHE))/kubernetes
KUBE_KERNEL ?= bookworm
KUBE_TEST    = KUBE_IMAGE=$(IMAGE) KUBE_TOOLS=$(KUBE_CACHE)/tools/bin $(RUBY) test/e2e/run.rb

.PHONY: image test-manifests test-deploy-kubernetes

image:
	$(IMAGE_BUILD) -f deploy/container/Dockerfile -t $(IMAGE) \
	    $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) .

test-manifests:
	@scripts/install-packages demo test
	@test/deploy/kubernetes/install-tools $(KUBE_CACHE)/tools
	$(KUBE_TEST) test/deploy/kubernetes/manifests_test.rb

test-deploy-kubernetes:
	@scripts/install-packages demo test vm kube
	@test/deploy/kubernetes/install-tools $(KUBE_CACHE)/tools
	@test/vm/fetch-kernel $(KUBE_KERNEL) $(CACHE)/kernels/$(KUBE_KERNEL)
	@test/deploy/kubernetes/make-disk $(KUBE_CACHE)/tools/bin/kubelet $(CACHE)/kernels/$(KUBE_KERNEL) \
	    $(KUBE_CACHE)/$(KUBE_KERNEL).disk
	@test/deploy/kubernetes/build-images $(KUBE_CACHE)/store $(KUBE_CACHE)/images $(IMAGE)
	KUBE_KERNEL=$(abspath $(CACHE))/kernels/$(KUBE_KERNEL) KUBE_DISK=$(KUBE_CACHE)/$(KUBE_KERNEL).disk \
	    KUBE_IMAGES=$(KUBE_CACHE)/images $(KUBE_TEST) test/deploy/kubernetes/node_test.rb
