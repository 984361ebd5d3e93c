# Copy to .github/workflows/. It expects your scenarios in scenarios/, and cobatch's source in cobatch/, as a
# submodule for instance. Failures are annotated at their lines, and each job writes a step summary.
name: cobatch
on: [push, pull_request]
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: cobatch/dev package
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: cobatch/build/*.deb

  shard:
    needs: package
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: package
      - run: sudo apt-get update && sudo apt-get install -y ./cobatch_*.deb
      - run: cobatch run scenarios --require-hashes --shard ${{ matrix.shard }}/2 --json shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sudo apt-get update && sudo apt-get install -y ./cobatch_*.deb
      - run: cobatch report shard-*.json --html report.html --junit junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.html
            junit.xml
