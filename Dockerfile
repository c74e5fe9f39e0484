FROM golang:1.27-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The build context has no .git to derive a version from.
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X indexrelay/internal/buildinfo.version=$VERSION" -o /indexrelay ./cmd/indexrelay

# CA certificates and an unprivileged user; no shell.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /indexrelay /usr/local/bin/indexrelay
# A numeric ID, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# Only nonroot can access the base image's working directory, and some platforms override the user.
WORKDIR /
ENV HTTP_ADDR=:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["indexrelay", "healthcheck"]
ENTRYPOINT ["indexrelay"]
CMD ["run"]
