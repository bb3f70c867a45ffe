FROM golang:1.26 AS build
ARG VERSION=0.0.0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X ebb/cli.version=${VERSION}" -o /out/ebb . \
 && mkdir -p /out/project /out/etc \
 && echo 'ebb:x:10001:10001::/project:/nonexistent' > /out/etc/passwd

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/etc/passwd /etc/passwd
COPY --from=build /out/ebb /ebb
COPY --from=build --chown=10001:10001 /out/project /project
USER 10001:10001
WORKDIR /project
VOLUME /project
ENTRYPOINT ["/ebb"]
CMD ["start"]
