# One set of compiler flags throughout: any other set compiles Kubernetes again.
GO             ?= go
HELM           ?= helm
GOLANGCI_LINT  ?= golangci-lint
CONTROLLER_GEN ?= $(GO) run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
CHART          := deploy/helm/keelson
PEER_APIS      := github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1 \
                  github.com/kubewharf/katalyst-api/pkg/apis/config/v1alpha1 \
                  github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2 \
                  github.com/ray-project/kuberay/ray-operator/apis/ray/v1
PEER_CRDS      := customnoderesources customnodeconfigs noderesourcetopologies rayclusters

.PHONY: help build demo test test-race test-peers test-long lint generate clean

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/keelson and bin/keelson-sandbox
	@echo "Building. The first time compiles Kubernetes, about 8 minutes on two cores."
	@rm -f bin/.failed; mkdir -p bin
	@{ $(GO) build -v -o bin/ . ./e2e/cmd/keelson-sandbox 2>&1 || touch bin/.failed; } | { n=0; while IFS= read -r line; do \
		case "$$line" in *[\ :]*) echo "$$line" ;; *) n=$$((n + 1)); [ $$((n % 100)) -ne 0 ] || echo "  $$n packages compiled" ;; esac; done; }
	@test ! -e bin/.failed

demo: build ## Start a sandbox cluster and tour every module
	@exec bin/keelson-sandbox demo

test: build ## Run the tests; needs only Go
	$(GO) test -count=1 -timeout 30m -parallel 6 ./...

test-race: build ## Run the lifecycle tests on a daemon built with -race; needs a C compiler
	$(GO) build -race -o bin/race/keelson .
	KEELSON_BINARY=$(CURDIR)/bin/race/keelson $(GO) test -count=1 -timeout 30m -parallel 6 -run 'TestLifecycle|TestPlacement|TestDrains' ./e2e
	$(GO) test -count=1 -race ./modules/nodes ./modules/scheduler/numa

test-peers: build ## Run real Ray, in a network namespace with only loopback; needs ray, unshare and ip
	$(GO) test -c -tags peers -o bin/peers.test ./e2e
	cd e2e && unshare --map-root-user --net --uts sh -c 'ip link set lo up && hostname localhost && exec ../bin/peers.test -test.v -test.timeout 15m -test.run TestRealRay'

test-long: build ## Run the scheduler's and the shuffle module's long runs
	$(GO) test -count=1 -timeout 60m -tags long -run Long -v ./e2e/...

lint: ## Run go vet and golangci-lint
	$(GO) vet -tags long,peers ./...
	$(GOLANGCI_LINT) run

generate: ## Regenerate deep copies, CRDs and deploy/keelson.yaml; needs helm
	$(CONTROLLER_GEN) object crd:maxDescLen=0 paths=./modules/shuffle/api/... output:crd:dir=deploy/crds
	cp deploy/crds/*.yaml $(CHART)/crds/
	$(CONTROLLER_GEN) crd:maxDescLen=0,generateEmbeddedObjectMeta=true,allowDangerousTypes=true \
		$(addprefix paths=,$(PEER_APIS)) output:crd:dir=e2e/sandbox/crds
	find e2e/sandbox/crds -type f $(foreach crd,$(PEER_CRDS),! -name '*_$(crd).yaml') -delete
	$(HELM) template keelson $(CHART) --namespace keelson-system --kube-version 1.34.0 --set createNamespace=true > deploy/keelson.yaml
	$(HELM) template keelson $(CHART) --namespace keelson-system --kube-version 1.34.0 --api-versions route.openshift.io/v1 \
		--show-only templates/ray-openshift.yaml > deploy/openshift.yaml

clean: ## Remove what was built
	rm -rf bin
