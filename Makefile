# One set of compiler flags throughout: any other set compiles Kubernetes again.
GO             ?= go
HELM           ?= helm
KUBECTL        ?= kubectl
GOLANGCI_LINT  ?= golangci-lint
CONTROLLER_GEN ?= $(GO) run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
VERSION        ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS      ?= linux/amd64 linux/arm64
BENCH          ?= .
RUNS           ?= 3
FUZZTIME       ?= 30s
IMAGE          ?= docker.io/library/keelson:dev
IMAGE_FILE     ?= dist/keelson-image.tar
NODE_PODS      ?= 300
RELEASED       := 11a5a5e
CHART          := deploy/helm/keelson
PEER_APIS      := github.com/kubewharf/katalyst-api/pkg/apis/node/v1alpha1 \
                  github.com/kubewharf/katalyst-api/pkg/apis/config/v1alpha1 \
                  github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2 \
                  sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1 \
                  github.com/ray-project/kuberay/ray-operator/apis/ray/v1
PEER_CRDS      := customnoderesources customnodeconfigs noderesourcetopologies podgroups rayclusters
# The tests in e2e/ mostly wait, so three packages run at once. e2e/sandboxtest limits them to six sandboxes in all.
SIDE_BY_SIDE   := -count=1 -timeout 30m -p 3 -parallel 6
STATIC_BUILD    = CGO_ENABLED=0 $(GO) build -trimpath -ldflags "-s -w -X github.com/keelson-io/keelson/modules/platform/self.version=$(VERSION)"
GUEST_PACKAGES := linux-image-cloud-amd64,busybox-static,containerd,crun,containernetworking-plugins,mount,libgcc-s1
NEED_SANDBOX   := platform scheduler shuffle lifecycle ray install chaos bench
WITH_TESTS      = $(shell $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

.PHONY: help build demo test test-unit test-race test-peers test-uniffle test-neighbours node-parts test-node test-install test-upgrade test-cluster test-long bench chaos fuzz e2e-kind image dist lint generate clean

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/keelson and bin/keelson-sandbox
	@echo "Building. The first time compiles Kubernetes, about 8 minutes on two cores."
	@rm -f bin/.failed; mkdir -p bin
	@{ $(GO) build -v -o bin/ . ./e2e/cmd/keelson-sandbox 2>&1 || touch bin/.failed; } | { n=0; while IFS= read -r line; do \
		case "$$line" in *[\ :]*) echo "$$line" ;; *) n=$$((n + 1)); [ $$((n % 100)) -ne 0 ] || echo "  $$n packages compiled" ;; esac; done; }
	@test ! -e bin/.failed

demo: build ## Start a sandbox cluster and tour every module
	@exec bin/keelson-sandbox demo

# The shuffle tests take longest, so they start first.
test: build ## Run the tests; needs only Go
	$(GO) test $(SIDE_BY_SIDE) ./e2e/shuffle ./...

# Linking takes longer than the tests do, so this reuses Go's cached results for packages that have not changed.
test-unit: ## Run the tests that need no sandbox
	@$(GO) test -short $(filter-out $(addprefix %/e2e/,$(NEED_SANDBOX)),$(WITH_TESTS))

test-race: build ## Run the lifecycle tests on a daemon built with -race; needs a C compiler
	CGO_ENABLED=1 $(GO) build -race -o bin/race/keelson .
	KEELSON_BINARY=$(CURDIR)/bin/race/keelson $(GO) test $(SIDE_BY_SIDE) -run 'TestLifecycle|TestPlacement|TestDrains' \
		./e2e/lifecycle ./e2e/scheduler ./e2e/shuffle
	CGO_ENABLED=1 $(GO) test -count=1 -race ./modules/nodes ./modules/scheduler/numa ./modules/scheduler/numa/ledger

test-peers: build ## Run real Ray, in a network namespace with only loopback; needs ray, unshare and ip
	$(GO) test -c -tags peers -o bin/peers.test ./e2e/ray
	cd e2e/ray && unshare --map-root-user --net --uts sh -c 'ip link set lo up && hostname localhost && exec ../../bin/peers.test -test.v -test.timeout 15m -test.run TestRealRay'

test-uniffle: build ## Run real Spark on real Uniffle, in network namespaces of its own; see CONTRIBUTING.md
	$(GO) test -c -tags uniffle -o bin/uniffle.test ./e2e/shuffle
	cd e2e/shuffle && unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc sh -c \
		'ip link set lo up && hostname localhost && exec ../../bin/uniffle.test -test.v -test.timeout 60m -test.run "TestRealSpark/$(CASE)"'

test-neighbours: build ## Run real node autoscalers and Kueue, in a network namespace with only loopback; see CONTRIBUTING.md
	$(GO) test -c -tags neighbours -o bin/neighbours.test ./e2e/neighbours
	cd e2e/neighbours && unshare --map-root-user --net sh -c \
		'ip link set lo up && exec ../../bin/neighbours.test -test.v -test.timeout 30m -test.run "$(CASE)"'

bin/node/root:
	rm -rf $@.new && mkdir -p bin/node
	mmdebstrap --quiet --variant=extract --architectures=amd64 --include=$(GUEST_PACKAGES) \
		--setup-hook='for dir in bin sbin lib lib64; do mkdir -p "$$1/usr/$$dir" && ln -s "usr/$$dir" "$$1/$$dir"; done' trixie $@.new
	mv $@.new $@

bin/node/network-policies:
	GOBIN=$(CURDIR)/bin/node CGO_ENABLED=0 $(GO) install -trimpath -ldflags "-s -w" sigs.k8s.io/kube-network-policies/cmd@v0.8.0
	mv bin/node/cmd $@

node-parts: bin/node/root bin/node/network-policies
	$(MAKE) image PLATFORMS=linux/amd64 IMAGE=docker.io/library/keelson:dev IMAGE_FILE=bin/node/keelson.tar
	$(STATIC_BUILD) -o bin/node/ ./e2e/node/guest/agent
	$(GO) test -c -tags node -o bin/node/ ./e2e/node ./e2e/install

test-node: build node-parts ## Run the image and the chart on a real kubelet, in QEMU; see CONTRIBUTING.md
	cd e2e/node && HELM=$(HELM) KUBECTL=$(KUBECTL) unshare --net ../../bin/node/node.test -test.v -test.timeout 90m \
		-test.run "TestOnARealNode/(the_chart|$(CASE))" -pods $(NODE_PODS)

test-install: build ## Install, upgrade and remove the chart in sandboxes; needs helm and kubectl
	HELM=$(HELM) KUBECTL=$(KUBECTL) $(GO) test -count=1 -timeout 20m -parallel 3 -tags install -run TestChart ./e2e/install

test-upgrade: build ## Build the last release from git, and let this one take over from it
	rm -rf bin/released && mkdir -p bin/released && git archive $(RELEASED) | tar -x -C bin/released
	cd bin/released && $(GO) build -buildvcs=false -o ../keelson-released . && cd .. && rm -rf released
	KEELSON_RELEASED=$(CURDIR)/bin/keelson-released $(GO) test -count=1 -timeout 20m -tags release -run FromTheLastRelease ./e2e/install

test-cluster: ## Run the black-box suite on the cluster of $KUBECONFIG; see CONTRIBUTING.md
	@test -n "$$KUBECONFIG" || { echo "Set KUBECONFIG to the file of a cluster that may be tested." >&2; exit 1; }
	KEELSON_E2E_KUBECONFIG=$$(realpath "$$KUBECONFIG") $(GO) test -count=1 -timeout 30m -v ./e2e/install ./e2e/platform

e2e-kind: ## Build the image, install it in a new kind cluster and run that suite
	e2e/kind/run

test-long: build ## Run the scheduler's and the shuffle module's long runs
	$(GO) test -count=1 -timeout 60m -p 1 -tags long -run TestLong -v ./modules/scheduler/numa/differential ./e2e/scheduler ./e2e/shuffle

bench: build ## Compare with the stock kube-scheduler; BENCH=Scheduling/1.37 picks one part
	$(GO) build -o bin/ ./e2e/bench/kube-scheduler ./e2e/bench/binder
	$(GO) test -timeout 90m -run '^$$' -bench '$(BENCH)' -benchtime 1x ./e2e/bench -runs $(RUNS)

chaos: build ## Inject over 1,000 faults, of six seeds, into two replicas under load
	$(GO) test -count=1 -timeout 120m -parallel 6 -tags long -run TestManyFaults -v ./e2e/chaos

fuzz: ## Fuzz each parser for FUZZTIME
	set -e; grep -rHo '^func Fuzz[A-Za-z0-9]*' modules | while IFS=': ' read -r file _ target; do \
		$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x ./$${file%/*}; \
	done

image: ## Write the image for PLATFORMS as an OCI archive, IMAGE_FILE; needs only Go
	set -e; for platform in $(PLATFORMS); do \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(STATIC_BUILD) -o bin/static/$$platform/keelson .; \
	done
	mkdir -p $(dir $(IMAGE_FILE))
	$(GO) run ./tools/mkimage -name $(IMAGE) -binaries bin/static -output $(IMAGE_FILE) $(PLATFORMS)

dist: ## Build release archives for PLATFORMS, and their checksums, in dist/
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=keelson-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(STATIC_BUILD) -o dist/$$name/ . ./e2e/cmd/keelson-sandbox; \
		ln -s keelson dist/$$name/kubectl-keelson; ln -s keelson dist/$$name/kubectl_complete-keelson; \
		cp -R LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs deploy dist/$$name/; rm dist/$$name/deploy/*.go; \
		install -D -m 644 config/example.yaml dist/$$name/config/example.yaml; \
		tar -C dist --owner=0 --group=0 -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && sha256sum *.tar.gz > SHA256SUMS

lint: ## Run go vet and golangci-lint
	$(GO) vet -tags long,peers,install,release,uniffle,node,neighbours ./...
	$(GOLANGCI_LINT) run

generate: ## Regenerate deep copies, CRDs, the values schema and deploy/keelson.yaml; needs helm
	$(CONTROLLER_GEN) object crd paths=./modules/shuffle/api/v1alpha1 output:crd:dir=deploy/crds
	$(GO) run ./modules/shuffle/api/trimcrd deploy/crds/*.yaml
	cp deploy/crds/*.yaml $(CHART)/crds/
	$(CONTROLLER_GEN) crd:maxDescLen=0,generateEmbeddedObjectMeta=true,allowDangerousTypes=true \
		$(addprefix paths=,$(PEER_APIS)) output:crd:dir=e2e/sandbox/crds
	find e2e/sandbox/crds -type f $(foreach crd,$(PEER_CRDS),! -name '*_$(crd).yaml') -delete
	cp e2e/sandbox/crds/*_customnoderesources.yaml e2e/sandbox/crds/*_noderesourcetopologies.yaml $(CHART)/files/
	$(GO) run . config schema | $(GO) run ./tools/mkschema > $(CHART)/values.schema.json
	$(HELM) template keelson $(CHART) --namespace keelson-system --kube-version 1.34.0 --set createNamespace=true > deploy/keelson.yaml
	$(HELM) template keelson $(CHART) --namespace keelson-system --kube-version 1.34.0 --api-versions route.openshift.io/v1 \
		--show-only templates/ray-openshift.yaml > deploy/openshift.yaml

clean: ## Remove what was built
	rm -rf bin dist
