name: ebb
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The Ebb maintainers
license: Apache-2.0
description: |-
  Message engine that forgets on schedule
  Receives HL7 v2 messages and JSON records, transforms and delivers them,
  and deletes them by retention rules, with archives, holds and an audit log.
contents:
  - { src: dist/stage/ebb, dst: /usr/bin/ebb }
  - { src: packaging/ebb.service, dst: /usr/lib/systemd/system/ebb.service }
  - { src: dist/stage/ebb.bash, dst: /usr/share/bash-completion/completions/ebb }
  - { src: dist/stage/ebb.zsh, dst: /usr/share/zsh/vendor-completions/_ebb, packager: deb }
  - { src: dist/stage/ebb.zsh, dst: /usr/share/zsh/site-functions/_ebb, packager: rpm }
  - { src: dist/stage/ebb.fish, dst: /usr/share/fish/vendor_completions.d/ebb.fish }
  - { src: docs, dst: /usr/share/doc/ebb/docs, type: tree }
  - { src: README.md, dst: /usr/share/doc/ebb/README.md }
  - { src: CHANGELOG.md, dst: /usr/share/doc/ebb/CHANGELOG.md }
  - { src: LICENSE, dst: /usr/share/doc/ebb/copyright }
  - { src: packaging/alerts.yml, dst: /usr/share/doc/ebb/alerts.yml }
scripts:
  postinstall: packaging/postinstall
  preremove: packaging/preremove
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [shadow-utils]
