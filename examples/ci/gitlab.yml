# Copy to .gitlab-ci.yml. It expects your scenarios in scenarios/, and cobatch's source in cobatch/, as a
# submodule for instance.
default:
  image: debian:12

stages: [build, test, report]

.with-cobatch:
  before_script:
    - apt-get update && apt-get install -y ./cobatch/build/cobatch_*.deb

package:
  stage: build
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  script: cobatch/dev package
  artifacts:
    paths: [cobatch/build/*.deb]

shard:
  extends: .with-cobatch
  stage: test
  parallel: 2
  script: cobatch run scenarios --require-hashes --shard $CI_NODE_INDEX/$CI_NODE_TOTAL --json shard-$CI_NODE_INDEX.json
  artifacts:
    when: always
    paths: [shard-*.json]

report:
  extends: .with-cobatch
  stage: report
  when: always
  script: cobatch report shard-*.json --html report.html --junit junit.xml
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: junit.xml
