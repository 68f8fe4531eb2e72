FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/keelson-io/keelson/modules/platform/self.version=$VERSION" -o /keelson .

# keelson talks only to the cluster, so it needs no CA bundle and no shell.
FROM scratch
COPY --from=build /keelson /keelson
USER 65532:65532
ENTRYPOINT ["/keelson"]
