name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      repository: ${{ steps.names.outputs.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag, the crate and the chart agree
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: \"$version\"" deploy/chart/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          # Registries take lower case only.
          echo "repository=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  build:
    needs: version
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.version.outputs.repository }}:${{ needs.version.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: gunwale-${{ needs.version.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image, and see that it runs
        run: |
          docker build --file deploy/Dockerfile --tag "$IMAGE" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          docker run --name built --interactive --read-only "$IMAGE" check --from - <config/local-app.yaml
      - name: Pack the image's binary
        run: |
          docker cp built:/bin/gunwale gunwale
          tar --owner=0 --group=0 -czf "$ARCHIVE" gunwale LICENSE
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}
          if-no-files-found: error

  # A job of its own, so that the scanner has no right to publish.
  sbom:
    needs: version
    runs-on: ubuntu-24.04
    env:
      SBOM: gunwale-${{ needs.version.outputs.version }}.spdx.json
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # A stripped binary does not name its crates, so scanning the image would find none.
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: spdx-json
          output-file: ${{ env.SBOM }}
          upload-artifact: false
          upload-release-assets: false
      - uses: actions/upload-artifact@v4
        with:
          name: sbom
          path: ${{ env.SBOM }}
          if-no-files-found: error

  publish:
    needs: [version, build, sbom]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.version.outputs.version }}
      REPOSITORY: ${{ needs.version.outputs.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Package the chart, with this image as its default
        run: |
          sed -i "s|^  repository: gunwale$|  repository: $REPOSITORY|" deploy/chart/values.yaml
          cp LICENSE deploy/chart
          helm package deploy/chart --destination dist
          helm template gunwale "dist/gunwale-$VERSION.tgz" | grep -F "image: \"$REPOSITORY:$VERSION\""
      - name: Push the image for both architectures, and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "${REPOSITORY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "${REPOSITORY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$REPOSITORY:$VERSION" "$REPOSITORY:$VERSION"-{amd64,arm64}
          helm push "dist/gunwale-$VERSION.tgz" "oci://$REPOSITORY/charts"
      - name: Create the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum gunwale-* >SHA256SUMS
          flags=(--verify-tag --generate-notes)
          if [[ $VERSION == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" gunwale-* SHA256SUMS
