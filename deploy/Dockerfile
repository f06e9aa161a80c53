# From the top of the repository: docker build -f deploy/Dockerfile -t gunwale:0.1.0 .
FROM rust:1-bookworm AS build
# The profile-guided build trains on benches/compare, which needs these tools and two CPUs.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update \
 && apt-get install -y --no-install-recommends nghttp2-client openssl python3 valgrind \
 && rustup component add llvm-tools
WORKDIR /src
COPY . .
RUN binary=$(benches/pgo) && deploy/lay-out "$binary" /image

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65532:65532
EXPOSE 8080 8443 9901
ENTRYPOINT ["/bin/gunwale"]
CMD ["ingress"]
