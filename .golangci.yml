version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The store applies deletion events, and anyone may recognise one.
      - { linters: [forbidigo], path: '^(engine/deletion|projections|eventlog)/|_test\.go$' }
      - { linters: [forbidigo], source: '^\s*case |\.\(\*event\.\w+\)$' }
  settings:
    staticcheck:
      # The defaults, less QF1008: naming an embedded field says which part does the work.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    forbidigo:
      forbid:
        - pattern: ^event\.(Deleted|ContentDropped|Purged|AuditPruned)$
          msg: only package deletion destroys
    # Imports point down: cli, engine, projections, retention, archive, eventlog.
    depguard:
      rules:
        below-cli:
          files: ["**/engine/**", "**/projections/**", "**/retention/**", "**/archive/**", "**/eventlog/**", "!$test"]
          deny: [{ pkg: ebb/cli, desc: imports point down }]
        below-engine:
          files: ["**/projections/**", "**/retention/**", "**/archive/**", "**/eventlog/**", "!$test"]
          deny: [{ pkg: ebb/engine, desc: imports point down }]
        # Inside engine, each rule names a layer and the packages that may not import it.
        engine-root:
          files: ["**/engine/*/**", "!**/engine/*test/**", "!$test"]
          deny: [{ pkg: ebb/engine$, desc: no part points back at the engine }]
        admin:
          files: ["**/engine/*/**", "!**/engine/{admin,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/admin }]
        status:
          files: ["**/engine/*/**", "!**/engine/{admin,status,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/status }]
        notify:
          files: ["**/engine/*/**", "!**/engine/{notify,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/notify }]
        maintain:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/maintain }]
        sweep:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/sweep }]
        purge:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,purge,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/purge }]
        records:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,records,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/records }]
        query:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,query,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/query }]
        channel:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,records,query,channel,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/channel }]
        receive:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,records,query,channel,receive,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/receive }]
        deliver:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,records,query,channel,receive,deliver,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/deliver }]
        place:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,export,records,query,channel,receive,deliver,place,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/place }]
        deletion:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,export,records,query,channel,receive,deliver,place,deletion,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/deletion }]
        search:
          files: ["**/engine/*/**", "!**/engine/{admin,status,maintain,sweep,purge,export,records,query,channel,receive,deliver,place,deletion,search,enginetest}/**", "!$test"]
          deny: [{ pkg: ebb/engine/search }]
        auditlog:
          files: ["**/engine/{pipeline,lookup,hooks,project,connector,forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/auditlog }]
        pipeline:
          files: ["**/engine/{lookup,hooks,project,connector,forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/pipeline }]
        hooks:
          files: ["**/engine/{pipeline,project,connector,forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/hooks }]
        lookup:
          files: ["**/engine/{hooks,project,connector,forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/lookup }]
        project:
          files: ["**/engine/{connector,forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/project }]
        connector:
          files: ["**/engine/{forward,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/connector }]
        forward:
          files: ["**/engine/{connector,connection,script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/forward }]
        connection:
          files: ["**/engine/{script,config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/connection }]
        script:
          files: ["**/engine/{config,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/script }]
        config:
          files: ["**/engine/{script,format,template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/config }]
        format:
          files: ["**/engine/{template,access,alarm,fault}/**", "!$test"]
          deny: [{ pkg: ebb/engine/format }]
        mirth:
          files: ["$all", "!**/cli/*.go", "!**/cli/mirth/**", "!$test"]
          deny: [{ pkg: ebb/cli/mirth, desc: only cli imports the importer }]
        below-projections:
          files: ["**/retention/**", "**/archive/**", "**/eventlog/**", "!$test"]
          deny: [{ pkg: ebb/projections, desc: imports point down }]
        below-retention:
          files: ["**/archive/**", "**/eventlog/**", "!$test"]
          deny: [{ pkg: ebb/retention, desc: imports point down }]
        below-archive:
          files: ["**/eventlog/**", "!$test"]
          deny: [{ pkg: ebb/archive, desc: imports point down }]
        nats:
          files: ["$all", "!**/eventlog/**", "!$test"]
          deny: [{ pkg: github.com/nats-io, desc: only eventlog imports NATS }]
        bbolt:
          files: ["$all", "!**/projections/**", "!$test"]
          deny: [{ pkg: go.etcd.io/bbolt, desc: only projections imports bbolt }]
formatters:
  enable: [gofmt]
