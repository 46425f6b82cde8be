# Build from the top of the source tree: make image
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
# A layer of their own, so that a change to the source does not fetch the packages again.
COPY scripts/install-packages scripts/check-libraries scripts/find-bpftool scripts/*.txt scripts/
RUN scripts/install-packages build image
COPY . .
RUN make -j"$(nproc)" && strip build/rbloupe \
 && deploy/container/copy-program build/rbloupe /image \
 && deploy/container/copy-encodings /image \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -D -m 644 LICENSE /image/usr/share/doc/rbloupe/LICENSE

FROM scratch
COPY --from=build /image /
ENV RBLOUPE_LISTEN=:9090
EXPOSE 9090
ENTRYPOINT ["/usr/bin/rbloupe"]
CMD ["serve"]
