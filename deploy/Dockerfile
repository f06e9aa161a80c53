# From the top of the repository: docker build -f deploy/Dockerfile -t gunwale:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin gunwale
RUN deploy/lay-out target/release/gunwale /image

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65532:65532
EXPOSE 8080 8443 9901
ENTRYPOINT ["/bin/gunwale"]
CMD ["ingress"]
