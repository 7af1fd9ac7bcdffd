FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=$VERSION" -o /out/toolgw ./cmd/toolgw \
    && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/toolgw /usr/local/bin/toolgw
# A new volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp

# Numeric, so that Kubernetes can check runAsNonRoot.
USER 65532:65532

# The store defaults to ./toolgw-data, which this puts in the volume. TOOLGW_DIR
# is not set, because it would win over a config file's store.redis.
WORKDIR /data
VOLUME /data

# Only agents are let in from outside: the admin listener stays on loopback.
ENV PATH=/usr/local/bin TOOLGW_LISTEN=:8080
EXPOSE 8080

HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["toolgw", "health"]
ENTRYPOINT ["toolgw"]
CMD ["serve"]
