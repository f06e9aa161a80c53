# The tests' backend, for clusters other than tests/testbed. See docs/testing.md.
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --example cluster-backend

FROM debian:bookworm-slim
COPY --from=build /src/target/debug/examples/cluster-backend /bin/
ENTRYPOINT ["/bin/cluster-backend"]
