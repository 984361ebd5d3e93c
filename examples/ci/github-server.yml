# Copy to .github/workflows/, and set SERVE and API. It starts your server from a pull request's base and then from
# the pull request, and fails if a verdict or a logprob changed. Both run on one runner, as other hardware gives
# other bits. It expects cobatch's source in cobatch/, as a submodule for instance.
name: cobatch on the server
on: pull_request
permissions:
  contents: read

env:
  # Builds your server in the current folder, and runs it in the foreground on $PORT.
  SERVE: ./serve.sh --host 127.0.0.1 --port "$PORT"
  API: llama.cpp
  SCENARIOS: "" # for the default suite; or such as head/scenarios

jobs:
  compare:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha }}
          submodules: true
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: head
          submodules: true
          persist-credentials: false
      - run: head/cobatch/dev package && sudo apt-get install -y ./head/cobatch/build/cobatch_*.deb
      - name: Compare
        run: |
          export PORT=${PORT:-8080}
          for side in base head; do
            (cd "$side" && exec setsid bash -c "$SERVE") >"$side.log" 2>&1 &
            server=$!
            status=0
            GITHUB_ACTIONS=false cobatch run ${SCENARIOS:+"$SCENARIOS"} --server "http://127.0.0.1:$PORT" --api "$API" \
              --wait 1200 --json "$side.json" --csv "$side.csv" --html "$side.html" || status=$?
            kill -- "-$server" || true
            wait "$server" || true
            if ((status > 1)); then tail -n 50 "$side.log" && exit "$status"; fi
            PORT=$((PORT + 1)) # so that what is left of one server cannot answer for the other
          done
          cobatch diff base.json head.json
          if grep -qE '",(inconclusive|nondeterministic),' head.csv; then
            echo "Nothing changed, but such a verdict cannot show a change." && exit 1
          fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: |
            *.html
            *.json
            *.log
