# From the top of the repository: docker build -f deploy/Dockerfile -t gunwale:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin gunwale
# The image holds the binary, the libraries that it links and the public authorities.
# Pods that were made for Envoy call it by that name.
RUN install -D target/release/gunwale /image/bin/gunwale \
    && mkdir -p /image/usr/local/bin \
    && ln -s /bin/gunwale /image/bin/envoy \
    && ln -s /bin/gunwale /image/usr/local/bin/envoy \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && for library in $(ldd target/release/gunwale | grep -o '/[^ ]*'); do \
         install -D "$library" "/image$library" || exit; \
       done

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65532:65532
EXPOSE 8080 8443 9901
ENTRYPOINT ["/bin/gunwale"]
CMD ["ingress"]
